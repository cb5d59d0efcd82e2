"""GLoCE, as it was published."""
