"""Adapters for Automatic1111 and Forge. The hosts' package is called `modules`."""
