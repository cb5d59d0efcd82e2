"""Where and when gates opened: recording a run, and drawing it."""
