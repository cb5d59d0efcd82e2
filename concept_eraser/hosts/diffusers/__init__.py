"""The adapter for diffusers pipelines."""
