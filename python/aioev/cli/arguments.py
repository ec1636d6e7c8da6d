"""The command line's grammar and help."""

import argparse
import math
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NoReturn

from .. import __version__
from .errors import UsageError
from .loops import KNOWN_LOOPS
from .program import Program

FLAGS_WITHOUT_VALUE = ("-h", "--help", "--version", "--accelerate")

OVERVIEW = """\
examples:
  aioev run app.py --port 8000      run a program on aioev
  aioev compare app.py              how much faster is it?
  aioev profile app.py              what is holding up its loop?

`aioev COMMAND --help` has the options and more examples."""

PROGRAM_HELP = """\
Options go before the program; everything after it is the program's own.
{loop} in an argument becomes the module:callable of the loop being tried,
for programs that choose their own loop.

examples:
"""

RUN_EXAMPLES = """\
  aioev run crawler.py --depth 2
  aioev run --accelerate -m mypackage.worker
  aioev run -m uvicorn app:app --loop {loop}"""

COMPARE_EXAMPLES = """\
  aioev compare crawler.py --depth 2
  aioev compare --loops uvloop,aioev --runs 20 --plot speed.png job.py
  aioev compare --url http://127.0.0.1:8000/ -m uvicorn app:app --loop {loop}
  aioev compare --port 6000 --load 'python client.py' server.py"""

PROFILE_EXAMPLES = """\
  aioev profile crawler.py --depth 2
  aioev profile --json report.json --trace trace.json job.py
  aioev profile -m uvicorn app:app --loop {loop}     (Ctrl-C prints the report)"""


class Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise UsageError(f"{message} (see `{self.prog} --help`)")


def whole_number(highest: float = math.inf) -> Callable[[str], int]:
    def convert(text: str) -> int:
        if not text.isdecimal() or not 1 <= int(text) <= highest:
            limits = "of at least 1" if highest == math.inf else f"from 1 to {highest}"
            raise argparse.ArgumentTypeError(f"{text!r} is not a whole number {limits}")
        return int(text)

    return convert


def seconds(text: str) -> float:
    if not 0 < float(text) < math.inf:
        raise ValueError(text)
    return float(text)


def add_compare_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--loops",
        metavar="A,B,...",
        help=f"{', '.join(KNOWN_LOOPS)} or any module:callable; the first is the baseline"
        " (default: all that are installed)",
    )
    parser.add_argument(
        "--runs",
        type=whole_number(),
        metavar="N",
        help="measured runs of each loop (default: 10, or 5 for a server)",
    )
    parser.add_argument(
        "--timeout",
        type=seconds,
        metavar="SECONDS",
        help="limit for one run or load (default: 300), and for a server to listen (default: 30)",
    )
    parser.add_argument("--json", type=Path, metavar="FILE", help="save every run and the versions")
    parser.add_argument("--plot", type=Path, metavar="FILE", help="draw a chart, as .png or .svg")
    server = parser.add_argument_group("for a server")
    load = server.add_mutually_exclusive_group()
    load.add_argument("--url", help="wait until the server listens, then load this URL with wrk")
    load.add_argument("--load", metavar="COMMAND", help="load it with this shell command instead")
    server.add_argument(
        "--port", type=whole_number(65535), help="the port to wait for, with --load"
    )
    server.add_argument(
        "--duration",
        type=whole_number(),
        metavar="SECONDS",
        help="length of each wrk load (default: 3)",
    )
    server.add_argument(
        "--connections", type=whole_number(), metavar="N", help="wrk's connections (default: 32)"
    )


def add_profile_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--json", type=Path, metavar="FILE", help="save the whole report")
    parser.add_argument(
        "--trace", type=Path, metavar="FILE", help="save Chrome trace events, for Perfetto"
    )
    parser.add_argument(
        "--top", type=whole_number(), default=15, metavar="N", help="rows to print (default: 15)"
    )


def make_parser() -> Parser:
    parser = Parser(
        prog="aioev",
        description="Run, benchmark and profile an asyncio program on aioev, without changing it.",
        epilog=OVERVIEW,
        formatter_class=argparse.RawDescriptionHelpFormatter,
        allow_abbrev=False,
    )
    parser.add_argument("--version", action="store_true", help="show aioev's version and exit")
    commands = parser.add_subparsers(dest="command", metavar="COMMAND")

    def add_command(name: str, summary: str, examples: str, accelerate: str) -> Parser:
        command = commands.add_parser(
            name,
            help=summary,
            description=summary[0].upper() + summary[1:] + ".",
            usage="%(prog)s [options] (script.py | -m module | -c code) [ARGS ...]",
            prog=f"aioev {name}",
            epilog=PROGRAM_HELP + examples,
            formatter_class=argparse.RawDescriptionHelpFormatter,
            allow_abbrev=False,
        )
        command.add_argument("--accelerate", action="store_true", help=accelerate)
        return command

    accelerate = "use C versions of asyncio's helpers, as aioev.accelerate() does"
    add_command("run", "run a program on aioev", RUN_EXAMPLES, accelerate)
    compare = add_command(
        "compare",
        "measure a program on several event loops",
        COMPARE_EXAMPLES,
        "show aioev both with and without aioev.accelerate()",
    )
    add_compare_options(compare)
    profile = add_command("profile", "show what holds up the loop", PROFILE_EXAMPLES, accelerate)
    add_profile_options(profile)
    return parser


def split(argv: Sequence[str]) -> tuple[Sequence[str], Sequence[str]]:
    """Separate our words from the program's, which argparse would reorder and interpret."""
    index = 1
    while index < len(argv):
        word = argv[index]
        if word == "--":
            return argv[:index], argv[index + 1 :]
        if word == "-" or word.startswith(("-m", "-c")) or not word.startswith("-"):
            break
        takes_value = word.startswith("--") and word not in FLAGS_WITHOUT_VALUE and "=" not in word
        index += 2 if takes_value else 1
    return argv[:index], argv[index:]


def parse(argv: Sequence[str]) -> tuple[argparse.Namespace, Program]:
    ours, theirs = split(argv)
    parser = make_parser()
    options = parser.parse_args(ours)
    if options.version:
        print("aioev", __version__)
        parser.exit()
    if options.command is None:
        parser.print_help()
        parser.exit(2)
    return options, Program.from_words(theirs)
