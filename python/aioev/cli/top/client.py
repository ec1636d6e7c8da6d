"""Finds a monitored process and its workers, and takes their snapshots."""

import json
import os
import re
import socket
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import Any

from ..._monitor.server import NAME, peer_of
from ..errors import UsageError

ANSWER_SECONDS = 10
LONGEST_ANSWER = 32 * 2**20

Snapshot = dict[str, Any]


def read_status(pid: int) -> dict[str, list[str]]:
    lines = Path(f"/proc/{pid}/status").read_text(errors="replace").split("\n")
    return {key: value.split() for key, _, value in (line.partition(":") for line in lines)}


def has_ended(pid: int) -> bool:
    try:
        return read_status(pid)["State"][0] == "Z"
    except OSError:
        return True


def family_of(pid: int) -> list[int]:
    """The process, then its descendants."""
    children = defaultdict(list)
    for each in sorted(int(name) for name in os.listdir("/proc") if name.isdecimal()):
        with suppress(OSError):  # It has ended.
            children[int(read_status(each)["PPid"][0])].append(each)
    family = [pid]
    for member in family:
        family += children.pop(member, [])
    return family


def socket_names(pid: int, status: dict[str, list[str]]) -> list[str]:
    """Those that claim to be this process's. In a container, it knows itself by another PID."""
    own_pid = status.get("NSpid", [pid])[-1]
    sockets = Path(f"/proc/{pid}/net/unix").read_text(errors="replace")
    names = re.findall(rf" @({NAME.format(pid=own_pid)}[0-9a-f]+)$", sockets, re.MULTILINE)
    return list(dict.fromkeys(names))


def read_answer(pid: int, connection: socket.socket) -> Snapshot:
    connection.settimeout(ANSWER_SECONDS)
    try:
        with connection.makefile("rb") as stream:
            answer = stream.read(LONGEST_ANSWER)
        if answer.startswith(b"{"):
            return {**json.loads(answer), "pid": pid}
    except TimeoutError:
        return {"pid": pid, "problem": f"Process {pid} has not answered in {ANSWER_SECONDS} s."}
    except (OSError, ValueError, RecursionError):
        answer = b""
    # Plain text is from a process in which no Python code can run.
    problem = answer.decode("ascii", "backslashreplace").strip()
    return {"pid": pid, "problem": problem or f"Process {pid} broke off its answer."}


def ask(pid: int) -> Snapshot | None:
    """None if it is not monitored, or has ended."""
    try:
        status = read_status(pid)
        names = socket_names(pid, status)
    except OSError:
        return None
    users = [int(user) for user in status["Uid"]]
    if names and os.geteuid() not in (0, users[1]):
        return {"pid": pid, "refusal": f"process {pid} is another user's: ask as that user or root"}
    for name in names:
        with socket.socket(socket.AF_UNIX) as connection:
            connection.setblocking(False)  # So an impostor with a full queue costs no time.
            if connection.connect_ex(f"\0{name}") == 0:
                # Anyone can take such a name. The kernel says who did.
                peer, user = peer_of(connection)
                if peer == pid and user in (0, *users):
                    return read_answer(pid, connection)
    with suppress(OSError):
        if names and os.readlink(f"/proc/{pid}/ns/net") != os.readlink("/proc/self/ns/net"):
            refusal = f"process {pid} has a network of its own: run `aioev top` in its container"
            return {"pid": pid, "refusal": refusal}
    return None


def take_snapshots(pid: int) -> list[Snapshot]:
    """One for each monitored process. It has `loops`, or else a `problem`."""
    if has_ended(pid):
        raise UsageError(f"there is no process {pid}")
    with ThreadPoolExecutor(16) as pool:
        answers = [answer for answer in pool.map(ask, family_of(pid)) if answer]
    if snapshots := [answer for answer in answers if "refusal" not in answer]:
        return snapshots
    if answers:
        raise UsageError(answers[0]["refusal"])
    raise UsageError(
        f"process {pid} has no monitored aioev loop: start it with AIOEV_MONITOR=0.1,"
        " or call aioev.monitor() in it"
    )
