"""What the nodes have in common."""

from comfy_api.latest import io

CATEGORY = "Concept Eraser"

EraserSocket = io.Custom("ERASER")
"""Carries a tuple of `Eraser`."""

SettingsSocket = io.Custom("ERASER_SETTINGS")
"""Carries a `Settings`."""
