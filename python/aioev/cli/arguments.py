"""The command line's grammar and help."""

import argparse
import math
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NoReturn

from .. import __version__
from .errors import UsageError
from .loops import KNOWN_LOOPS
from .program import Program

FLAGS_WITHOUT_VALUE = ("-h", "--help", "--version", "--accelerate", "--as-uvloop")
HTTP_METHODS = ("GET", "POST", "PUT", "PATCH", "DELETE", "OPTIONS")  # wrk cannot read HEAD's reply.
DAY = 86_400
BODY_MARK = ":"  # Put before a body, so that argparse takes none for an option or for "--".

OVERVIEW = """\
examples:
  aioev run app.py --port 8000      run a program on aioev
  aioev compare app.py              should I switch?
  aioev profile app.py              what is holding up its loop?
  aioev top 1234                    and in a process that is running?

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
  aioev run --as-uvloop app.py
  aioev run daphne app:app
  aioev run --loop aioev-batching uvicorn app:app --loop {loop}"""

COMPARE_EXAMPLES = """\
  aioev compare crawler.py --depth 2
  aioev compare --loops uvloop,aioev --runs 20 --plot speed.png job.py
  aioev compare --url http://127.0.0.1:8000/ -m uvicorn app:app --loop {loop}
  aioev compare --url http://127.0.0.1:8000/orders --body '{"item": 7}' daphne app:app
  aioev compare --port 6000 --load 'python client.py' server.py
  aioev compare --command 'python old.py' --command 'python new.py' --fail-if-slower 5

exit status: 1 a run failed, 2 a bad request, 3 slower than --fail-if-slower allows"""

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
    with suppress(ValueError):
        if 0 < float(text) < math.inf:
            return float(text)
    raise argparse.ArgumentTypeError(f"{text!r} is not a number of seconds above 0")


def percentage(text: str) -> float:
    with suppress(ValueError):
        if 0 <= (number := float(text.removesuffix("%"))) < math.inf:
            return number
    raise argparse.ArgumentTypeError(f"{text!r} is not a percentage such as 5")


def add_loop_option(parser: argparse.ArgumentParser, *names: str) -> None:
    parser.add_argument(
        "--loop",
        choices=names,
        default="aioev",
        metavar="NAME",
        help=f"{', '.join(names)} (default: aioev)",
    )


def add_compare_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--loops",
        metavar="A,B,...",
        help=f"{', '.join(KNOWN_LOOPS)} or any module:callable; the first is the baseline"
        " (default: asyncio, aioev and the installed rivals)",
    )
    parser.add_argument(
        "--command",
        action="append",
        dest="commands",
        metavar="COMMAND",
        help="a shell command to compare, in place of the program; give two or more",
    )
    length = parser.add_mutually_exclusive_group()
    length.add_argument(
        "--runs",
        type=whole_number(),
        metavar="N",
        help="measure exactly N rounds (default: until the answer is clear)",
    )
    length.add_argument(
        "--time-limit",
        type=seconds,
        metavar="SECONDS",
        help="stop waiting for a clear answer (default: 60, or 180 for a server, and five rounds)",
    )
    parser.add_argument(
        "--fail-if-slower",
        type=percentage,
        metavar="PERCENT",
        help="exit with status 3 if a main figure is worse than the baseline's by more than this",
    )
    parser.add_argument(
        "--timeout",
        type=seconds,
        metavar="SECONDS",
        help="limit for one run or load (default: 300), and for a server to listen (default: 30)",
    )
    parser.add_argument("--json", type=Path, metavar="FILE", help="save every run and the versions")
    parser.add_argument("--plot", type=Path, metavar="FILE", help="draw a chart, as .png or .svg")
    add_server_options(parser)


def add_server_options(parser: argparse.ArgumentParser) -> None:
    server = parser.add_argument_group("for a server")
    load = server.add_mutually_exclusive_group()
    load.add_argument("--url", help="wait until the server listens, then load this URL with wrk")
    load.add_argument("--load", metavar="COMMAND", help="load it with this shell command instead")
    server.add_argument(
        "--port", type=whole_number(65535), help="the port to wait for, with --load"
    )
    wrk = parser.add_argument_group("with --url")
    wrk.add_argument(
        "--duration",
        type=whole_number(DAY),
        metavar="SECONDS",
        help="length of each load (default: 3)",
    )
    wrk.add_argument(
        "--connections", type=whole_number(), metavar="N", help="requests in flight (default: 32)"
    )
    wrk.add_argument(
        "--method",
        type=str.upper,
        choices=HTTP_METHODS,
        metavar="METHOD",
        help=f"{', '.join(HTTP_METHODS)} (default: GET, or POST with a body)",
    )
    wrk.add_argument("--header", action="append", metavar="'NAME: VALUE'", help="may be repeated")
    body = wrk.add_mutually_exclusive_group()
    body.add_argument(
        "--body",
        type=lambda text: text.removeprefix(BODY_MARK),
        metavar="TEXT",
        help="JSON, unless a Content-Type says otherwise",
    )
    body.add_argument("--body-file", type=Path, metavar="FILE", help="read the body from a file")


def add_profile_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--json", type=Path, metavar="FILE", help="save the whole report")
    parser.add_argument(
        "--trace", type=Path, metavar="FILE", help="save Chrome trace events, for Perfetto"
    )
    parser.add_argument(
        "--top", type=whole_number(), default=15, metavar="N", help="rows to print (default: 15)"
    )


def add_top_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("pid", type=whole_number(2**31), metavar="PID", help="it, or its master")
    parser.add_argument("--once", action="store_true", help="print one snapshot and exit")
    parser.add_argument("--json", type=Path, metavar="FILE", help="save one snapshot and exit")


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
            usage="%(prog)s [options] (script.py | -m module | -c code | command) [ARGS ...]",
            prog=f"aioev {name}",
            epilog=PROGRAM_HELP + examples,
            formatter_class=argparse.RawDescriptionHelpFormatter,
            allow_abbrev=False,
        )
        command.add_argument("--accelerate", action="store_true", help=accelerate)
        command.add_argument(
            "--as-uvloop",
            action="store_true",
            help="make `import uvloop` give the loop being tried, for programs that ask for uvloop",
        )
        return command

    accelerate = "use C versions of asyncio's helpers, as aioev.accelerate() does"
    run = add_command("run", "run a program on aioev", RUN_EXAMPLES, accelerate)
    add_loop_option(run, *KNOWN_LOOPS)
    compare = add_command(
        "compare",
        "measure a program on several event loops, or several commands",
        COMPARE_EXAMPLES,
        "show aioev both with and without aioev.accelerate()",
    )
    add_compare_options(compare)
    profile = add_command("profile", "show what holds up the loop", PROFILE_EXAMPLES, accelerate)
    add_loop_option(profile, "aioev", "aioev-batching")
    add_profile_options(profile)
    add_top_options(
        commands.add_parser(
            "top",
            help="watch the loops of a running process",
            description="Watch the loops of a running process and its workers. Start it with"
            " AIOEV_MONITOR=0.1, or call aioev.monitor() in it.",
            allow_abbrev=False,
        )
    )
    return parser


def split(argv: Sequence[str]) -> tuple[Sequence[str], Sequence[str]]:
    """Separate our words from the program's, which argparse would reorder and interpret."""
    ours, rest = list(argv[:1]), list(argv[1:])
    while rest and rest[0].startswith("-") and rest[0][:2] not in ("-", "-m", "-c"):
        word = rest.pop(0)
        if word == "--":
            break
        if word.startswith("--body=") or (word == "--body" and rest):
            body = rest.pop(0) if word == "--body" else word.removeprefix("--body=")
            ours += ["--body", BODY_MARK + body]
        elif word.startswith("--") and word not in FLAGS_WITHOUT_VALUE and "=" not in word and rest:
            ours += [word, rest.pop(0)]
        else:
            ours.append(word)
    return ours, rest


def parse(argv: Sequence[str]) -> tuple[argparse.Namespace, Program | None]:
    ours, theirs = (argv, ()) if "top" in argv[:1] else split(argv)
    parser = make_parser()
    options = parser.parse_args(ours)
    if options.version:
        print("aioev", __version__)
        parser.exit()
    if options.command is None:
        parser.print_help()
        parser.exit(2)
    if options.command == "top":
        return options, None
    if options.command == "compare" and options.commands and not theirs:
        return options, None
    return options, Program.from_words(theirs)
