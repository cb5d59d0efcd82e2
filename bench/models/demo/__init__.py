"""Trains the demo model, whose weights and world ship with the pack."""
