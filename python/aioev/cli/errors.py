"""Failures that the command reports in words instead of with a traceback."""

DAEMONISED = (
    "the program went into the background (it daemonised), where it cannot be measured:"
    " keep it in the foreground"
)


class UsageError(Exception):
    """The request cannot be carried out. Raised before any work starts; one line long."""


class RunError(Exception):
    """A run gave no trustworthy figures. `output` is what the program wrote to stderr."""

    def __init__(self, cause: str, output: str = "") -> None:
        super().__init__(cause)
        self.output = output


class RunTimeout(RunError):
    """The run did not end, or the server did not listen, in the time allowed."""
