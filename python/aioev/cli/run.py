"""`aioev run`: become the program."""

import os
import subprocess
import sys
from argparse import Namespace

from .errors import UsageError
from .loops import loop_from
from .program import Program, environment


def main(options: Namespace, program: Program) -> int:
    if program.is_bare_name:  # Otherwise Python's own message is the one to expect.
        program.require_exists()
    loop = loop_from(options)
    loop.require_installed()
    command, env = program.command(loop), os.environ | environment(loop)
    try:
        if sys.platform == "win32":  # There, execve starts another process and does not wait.
            return subprocess.call(command, env=env)
        os.execve(command[0], command, env)
    except OSError as error:
        raise UsageError(f"cannot run {command[0]!r}: {error.strerror}") from None
