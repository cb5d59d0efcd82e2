"""A small Flux with a T5, trained on the demo world, on which erasure can be judged."""
