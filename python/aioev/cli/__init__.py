"""The `aioev` command: run, compare and profile a program."""

import errno
import importlib
import io
import os
import signal
import sys
from collections.abc import Sequence

from .._extension import why_not_native
from .arguments import parse
from .errors import UsageError
from .packages import require_packages
from .text import say

MODULES = {
    "run": ".run",
    "compare": ".compare.command",
    "profile": ".profile.command",
    "top": ".top.command",
}
PACKAGES_NEEDED = {
    "run": (),
    "compare": ("psutil", "rich"),
    "profile": ("rich",),
    "top": ("rich",),
}


def main(argv: Sequence[str] | None = None) -> int:
    """Carry out a command line, by default the process's own, and return the exit status."""
    if isinstance(sys.stdout, io.TextIOWrapper):  # A name must not cost the report.
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        options, program = parse(sys.argv[1:] if argv is None else argv)
        if why_not_native and options.command != "run":
            raise UsageError(f"{options.command} needs aioev's C extension, but {why_not_native}")
        require_packages(options.command, *PACKAGES_NEEDED[options.command])
        command = importlib.import_module(MODULES[options.command], __name__)
        status: int = command.main(options, program)
        sys.stdout.flush()
    except UsageError as error:
        say(str(error))
        return 2
    except KeyboardInterrupt:
        return 128 + signal.SIGINT
    except BrokenPipeError:  # As with `| head`.
        drop_output()
        return 128 + signal.SIGPIPE
    except OSError as error:
        if error.errno not in (errno.ENOSPC, errno.EDQUOT):
            raise
        drop_output()
        say(f"cannot write the report: {error.strerror}")
        return 1
    return status


def drop_output() -> None:
    """Python would try again to flush it at exit."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
