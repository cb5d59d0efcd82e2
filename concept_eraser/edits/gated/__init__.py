"""Gated erasers: the frozen data, the bank that applies them, and the fit methods."""
