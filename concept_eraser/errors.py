"""The one exception that users are meant to read."""


class EraserError(ValueError):
    """Something that the user can put right. The message names the cause and the remedy."""
