"""What the methods that train a sieve have in common."""
