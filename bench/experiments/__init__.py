"""One module for each `python run.py bench NAME`, and the demo."""
