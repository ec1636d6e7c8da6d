"""Short writes and failing system calls, injected by faults.c."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

HERE = Path(__file__).parent

pytestmark = [pytest.mark.aioev_only, pytest.mark.time_limit(90)]


@pytest.fixture(scope="session")
def shim(tmp_path_factory):
    library = tmp_path_factory.mktemp("faults") / "faults.so"
    subprocess.run(["cc", "-shared", "-fPIC", "-o", library, HERE / "faults.c", "-ldl"], check=True)
    return library


@pytest.mark.parametrize(
    "scenario",
    [
        "passing_faults_lose_nothing",
        "fatal_fault_at_each_call_is_told",
        "fatal_fault_at_each_call_of_a_handshake_is_told",
        "failed_half_close_is_told",
        "each_datagram_arrives_or_is_told",
        "failed_accept_loses_no_client",
        "socket_calls_survive_or_raise",
        "interrupted_waits_miss_no_wake_up",
        "watch_that_the_kernel_refuses_is_an_error",
        "loop_without_a_descriptor_is_refused",
        "slow_lookup_holds_up_no_other_and_cancelled_ones_never_start",
        "closing_does_not_wait_for_a_slow_lookup",
        "lookup_without_a_descriptor_takes_the_executor",
    ],
)
def test_scenario(scenario, shim, tls):
    # A sanitizer's library has to stay first.
    preload = f"{os.environ.get('LD_PRELOAD', '')} {shim}"
    command = [sys.executable, "-m", "reliability.fault_scenarios", scenario]
    result = subprocess.run(
        [*command, tls.authority_file, tls.leaf_file],
        cwd=HERE.parent,
        env=os.environ | {"LD_PRELOAD": preload, "PYTHONPATH": os.pathsep.join(sys.path)},
        capture_output=True,
        text=True,
    )
    assert (result.returncode, result.stderr) == (0, ""), result.stderr
