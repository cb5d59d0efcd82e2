"""The ComfyUI adapter. Its modules import ComfyUI, except `boot`, which makes that possible."""
