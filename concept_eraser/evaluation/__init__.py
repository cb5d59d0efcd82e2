"""The papers' evaluation protocols, on a diffusers pipeline."""
