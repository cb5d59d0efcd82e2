"""The paired fit of a gated eraser."""
