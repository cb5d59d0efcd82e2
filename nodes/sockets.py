"""What the nodes have in common."""

from comfy_api.latest import io

CATEGORY = "Concept Eraser"

EraserSocket = io.Custom("ERASER")
"""Carries a tuple of `Eraser`."""

SieveSocket = io.Custom("SIEVE")
"""Carries a tuple of `Sieve`."""

SettingsSocket = io.Custom("ERASER_SETTINGS")
"""Carries a `Settings`."""
