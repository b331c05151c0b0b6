"""The one error that users are meant to see."""


class AacselError(Exception):
    """Bad input or a missing part. The message names the place, the cause and the fix."""
