"""Models of every family with random weights, which show plumbing and cost but draw nothing."""
