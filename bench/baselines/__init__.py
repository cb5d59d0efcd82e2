"""Other people's erasure methods, written from their papers for the demo model."""
