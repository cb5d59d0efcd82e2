"""What a concept looks like to one image model, and whether a picture shows it."""
