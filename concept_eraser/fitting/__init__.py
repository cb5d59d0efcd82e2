"""Makes erasers and sieves, and checks them. Each fit method has a folder here."""
