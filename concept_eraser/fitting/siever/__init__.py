"""Concept Siever, as it was published."""
