"""Fits an eraser for whatever some pictures have in common."""
