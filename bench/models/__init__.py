"""The small trained models that figures are measured on, besides the demo model."""
