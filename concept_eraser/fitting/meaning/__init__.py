"""The fit of a meaning gate, and its search for wordings that bring a concept back."""
