"""The name gate, which opens when a prompt names the concept."""
