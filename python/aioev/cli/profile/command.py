"""`aioev profile`: run the program, then show what held up its loop."""

import os
from argparse import Namespace
from contextlib import suppress
from pathlib import Path

from ..errors import DAEMONISED
from ..loops import loop_from
from ..outputs import require_writable, write_json
from ..program import Program, environment
from ..text import say
from .findings import Findings
from .foreground import run_in_foreground
from .records import Receiver
from .report import print_report
from .trace import write_trace


def main(options: Namespace, program: Program) -> int:
    program.require_exists()
    require_writable(program, options.json, options.trace)
    loop = loop_from(options)
    receiver = Receiver()
    env = environment(loop, recordings=receiver.address, trace=bool(options.trace))
    status = run_in_foreground(program.command(loop), os.environ | env, receiver.start)
    records = list(receiver.records)
    left_running = find_running(receiver.key)
    if not records:
        cause = "the program ran no aioev loop, or was killed"
        say(f"nothing was recorded: {DAEMONISED if left_running else cause}")
        return status or 1
    if left_running:
        say(f"the report lacks what is still running in the background (process {left_running[0]})")
    findings = Findings(records)
    if options.json:
        write_json(options.json, findings.as_json(program.words))
    if options.trace:
        write_trace(options.trace, findings)
    print_report(findings, options.top)
    return status


def find_running(key: str) -> list[int]:
    """The program's descendants, wherever they have gone: their environment still has the key."""
    found = []
    for folder in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):  # It has ended, or is another user's.
            # multiprocessing's helpers end just after their program does.
            is_helper = b"from multiprocessing." in (folder / "cmdline").read_bytes()
            if not is_helper and key.encode() in (folder / "environ").read_bytes():
                found.append(int(folder.name))
    return found
