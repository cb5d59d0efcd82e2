"""Says which erasers a prompt opens, and what a file really blocks, without drawing."""
