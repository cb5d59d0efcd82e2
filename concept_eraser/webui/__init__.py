"""The Automatic1111 and Forge extension: its controls, and the guard around each job."""
