"""Throwaway Redis and PostgreSQL servers on loopback, from Debian's packages.

The tests use them too, so this needs only the standard library.
"""

import contextlib
import os
import secrets
import shutil
import signal
import socket
import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

HOST = "127.0.0.1"


def free_port() -> int:
    with socket.create_server((HOST, 0)) as probe:
        return int(probe.getsockname()[1])


@contextlib.contextmanager
def running(command: list[object], ready: str, **options: Any) -> Iterator[None]:
    """Run a server until the block ends. It is up once it logs `ready`."""
    words = [str(word) for word in command]
    with subprocess.Popen(
        words, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, **options
    ) as server:
        assert server.stdout is not None
        try:
            log = ""
            while ready not in log:
                if not (line := server.stdout.readline()):
                    raise RuntimeError(f"{words[0]} did not start: {log}")
                log += line
            yield
        finally:
            server.send_signal(signal.SIGINT)
            server.communicate()


@contextlib.contextmanager
def redis() -> Iterator[str]:
    """Yields the server's URL."""
    port, password = free_port(), secrets.token_hex()
    with tempfile.TemporaryDirectory() as folder:
        settings = Path(folder, "redis.conf")
        settings.write_text(f'bind {HOST}\nport {port}\nrequirepass {password}\nsave ""\n')
        with running(["redis-server", settings], "Ready to accept connections", cwd=folder):
            yield f"redis://:{password}@{HOST}:{port}"


@contextlib.contextmanager
def postgresql() -> Iterator[str]:
    """Yields the server's URL."""
    installed = sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"))
    if not installed:
        raise RuntimeError("PostgreSQL is not installed: sudo apt install postgresql")
    port, password = free_port(), secrets.token_hex()
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "password").write_text(password)
        options: dict[str, Any] = {"cwd": folder, "env": {"LC_ALL": "C"}}
        if os.geteuid() == 0:  # PostgreSQL refuses to run as root.
            options["user"] = "postgres"
            for path in (folder, Path(folder, "password")):
                shutil.chown(path, "postgres")
        setup = "-D data -U bench --no-sync --auth=md5 --pwfile=password"
        subprocess.run(
            [installed[-1], *setup.split()], stdout=subprocess.DEVNULL, check=True, **options
        )
        server = [
            installed[-1].with_name("postgres"),
            "-F",
            "-D",
            "data",
            "-k",
            "",
            "-h",
            HOST,
            "-p",
            port,
        ]
        with running(server, "ready to accept connections", **options):
            yield f"postgresql://bench:{password}@{HOST}:{port}/postgres"
