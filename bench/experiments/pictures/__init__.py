"""Erasers that are fitted from pictures, and never told a name."""
