"""Looks, measured on real pictures."""
