"""Erasers and sieves as frozen data, and how they are applied to a model."""
