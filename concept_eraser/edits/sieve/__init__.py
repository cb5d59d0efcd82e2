"""Erasure as an edit of the weights."""
