"""Running a program as if it had been started in our place, while we outlive it."""

import os
import signal
import subprocess
from collections.abc import Callable, Mapping, Sequence

from ..supervisor import PR_SET_PDEATHSIG, prctl

PASSED_ON = {
    signal.SIGHUP,
    signal.SIGINT,
    signal.SIGQUIT,
    signal.SIGTERM,
    signal.SIGUSR1,
    signal.SIGUSR2,
}


def has_terminal() -> bool:
    try:
        os.close(os.open("/dev/tty", os.O_RDONLY))
    except OSError:
        return False
    return True


def run_in_foreground(
    argv: Sequence[str], env: Mapping[str, str], on_start: Callable[[], None]
) -> int:
    """Return its exit status as a shell would. It gets each signal once: two SIGINTs force a quit.

    On a terminal it must share our process group to read, and so gets Ctrl-C by itself. Elsewhere
    it has a group of its own, as we cannot tell a signal for us from one for our whole group.
    """
    shares_group = has_terminal()
    awaited = PASSED_ON | {signal.SIGCHLD}
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, awaited)

    def prepare_child() -> None:
        prctl(PR_SET_PDEATHSIG, signal.SIGKILL)
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)

    try:
        program = subprocess.Popen(
            argv,
            env=env,
            close_fds=False,
            preexec_fn=prepare_child,
            process_group=None if shares_group else 0,
        )
        on_start()  # A thread that it starts will leave these signals to us.
        while (status := program.poll()) is None:
            received = signal.sigwaitinfo(awaited)
            from_terminal = shares_group and received.si_code > 0  # The kernel sent it.
            if received.si_signo != signal.SIGCHLD and not from_terminal:
                (os.kill if shares_group else os.killpg)(program.pid, received.si_signo)
        while signal.sigtimedwait(awaited, 0):  # The Ctrl-C that ended it is not for us.
            pass
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)
    return status if status >= 0 else 128 - status
