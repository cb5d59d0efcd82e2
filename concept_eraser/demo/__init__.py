"""The demo world, the small text-to-image model trained on it, and its judge."""
