"""Gated erasers and the bank that applies them. Each type of gate has a folder here."""
