"""Child processes: asyncio's transport, with an exit watch that needs no thread or SIGCHLD."""

import asyncio
import contextlib
import os
import threading
import weakref
from collections.abc import Callable
from typing import Any

from .._core import patched
from .private import LoopPart, events, stock, unix_events


def _reap(transport: Any) -> int:
    """Wait for the child, and return its exit code."""
    process, pid = transport.get_extra_info("subprocess"), transport.get_pid()
    try:
        return os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
    except ChildProcessError:
        # Popen.poll() reaps too, and sending a signal calls it. It says 0 for a lost status.
        if process.returncode:
            return int(process.returncode)
        unix_events.logger.warning(
            "child process pid %d exit status already read:  will report returncode 255", pid
        )
        return 255


def _publish_exit(transport: Any) -> None:
    """In one step, or a signal sent in between could reach a process that has reused the id."""
    transport._process_exited(_reap(transport))


def _program_chose_a_watcher() -> bool:
    """Up to 3.13. Some watchers reap every child, and would take the exit status from ours."""
    watcher = getattr(getattr(events, "_event_loop_policy", None), "_watcher", None)
    return watcher is not None and not isinstance(
        watcher, unix_events.ThreadedChildWatcher | unix_events.PidfdChildWatcher
    )


class Children(LoopPart):
    async def _make_subprocess_transport(
        self, protocol: asyncio.SubprocessProtocol, *args: Any, **kwargs: Any
    ) -> Any:
        if patched("CHILD") or _program_chose_a_watcher():
            return await stock(self)._make_subprocess_transport(protocol, *args, **kwargs)
        connected = self.create_future()
        make_transport = unix_events._UnixSubprocessTransport
        transport = make_transport(self, protocol, *args, waiter=connected, **kwargs)
        self._watch_child(transport)
        try:
            await connected
        except (SystemExit, KeyboardInterrupt):
            raise
        except BaseException:
            transport.close()
            await asyncio.shield(transport._wait())
            raise
        return transport

    def _watch_child(self, transport: Any) -> None:
        try:
            pidfd = self._open_child(transport.get_pid())
        except OSError:  # an old kernel, a sandbox, or no descriptor to spare
            threading.Thread(target=self._wait_in_thread, args=(transport,), daemon=True).start()
        else:
            close = weakref.finalize(transport, os.close, pidfd)  # in case the loop closes first
            close.atexit = False
            self._add_reader(pidfd, self._child_exited, pidfd, close, transport)

    def _child_exited(self, pidfd: int, close: Callable[[], None], transport: Any) -> None:
        self._remove_reader(pidfd)
        close()
        # A turn later, so that output which is already in the pipes comes first.
        self.call_soon(_publish_exit, transport)

    def _wait_in_thread(self, transport: Any) -> None:
        with contextlib.suppress(ChildProcessError):
            os.waitid(os.P_PID, transport.get_pid(), os.WEXITED | os.WNOWAIT)
        try:
            self.call_soon_threadsafe(_publish_exit, transport)
        except RuntimeError:
            _reap(transport)
            unix_events.logger.warning(
                "Loop %r that handles pid %r is closed", self, transport.get_pid()
            )
