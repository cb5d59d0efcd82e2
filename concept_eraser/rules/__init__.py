"""House rules: erasers that whoever runs a machine has switched on for every job."""
