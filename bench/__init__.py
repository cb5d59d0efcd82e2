"""The demo and benchmarks, and the real ComfyUI server that they and the tests drive."""
