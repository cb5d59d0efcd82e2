"""A sieve that is distilled from the model's own predictions."""
