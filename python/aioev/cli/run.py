"""`aioev run`: become the program."""

import os
from argparse import Namespace
from typing import NoReturn

from .loops import aioev_loop
from .program import Program, environment


def main(options: Namespace, program: Program) -> NoReturn:
    loop = aioev_loop(accelerate=options.accelerate)
    command = program.command(loop)
    os.execve(command[0], command, os.environ | environment(loop))
