"""The two ways in which the harness says no."""


class HarnessError(Exception):
    """The harness cannot do what was asked. The message names the cause and the remedy."""


class CheckFailed(AssertionError):
    """A wait ran out, a command failed, or a fault had no effect."""
