"""Drawing, looking and drawing again, measured on the test models."""
