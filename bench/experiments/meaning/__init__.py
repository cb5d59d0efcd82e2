"""What is left of erased concepts under other wordings, and under searches for them."""
