"""What a default fit costs, with its check and all that later fits reuse."""
