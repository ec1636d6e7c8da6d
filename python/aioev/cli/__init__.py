"""The `aioev` command: run, compare and profile a program."""

import importlib
import importlib.util
import os
import signal
import sys
from collections.abc import Sequence

from .arguments import parse
from .errors import UsageError
from .text import say

MODULES = {"run": ".run", "compare": ".compare.command", "profile": ".profile.command"}
PACKAGES_NEEDED = {
    "run": (),
    "compare": ("matplotlib", "psutil", "rich", "scipy"),
    "profile": ("rich",),
}


def main(argv: Sequence[str] | None = None) -> int:
    """Carry out a command line, by default the process's own, and return the exit status."""
    try:
        options, program = parse(sys.argv[1:] if argv is None else argv)
        require_packages(options.command)
        command = importlib.import_module(MODULES[options.command], __name__)
        status: int = command.main(options, program)
        sys.stdout.flush()
    except UsageError as error:
        say(str(error))
        return 2
    except KeyboardInterrupt:
        return 128 + signal.SIGINT
    except BrokenPipeError:  # As with `| head`. Python would try to flush again at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 128 + signal.SIGPIPE
    return status


def require_packages(command: str) -> None:
    missing = [name for name in PACKAGES_NEEDED[command] if not importlib.util.find_spec(name)]
    if missing:
        raise UsageError(f"{command} needs {', '.join(missing)}: pip install 'aioev[tools]'")
