"""What to erase and how: the list reader, presets, settings and pools."""
