"""Judges an eraser with the unedited model as the classifier."""
