"""Concept Eraser: stop a text-to-image model drawing a concept, and leave the rest alone."""
