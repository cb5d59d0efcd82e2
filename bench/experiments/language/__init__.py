"""Gates on real text encoders, against prompts that people wrote."""
