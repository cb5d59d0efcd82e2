"""The Host protocol, model families, and one adapter per host."""
