"""A Dask cluster, started as the manual says."""

import asyncio

import pytest
from distributed import Client
from ecosystem.processes import PATIENCE, running


@pytest.mark.time_limit(180)
def test_scheduler_nannies_and_workers_compute_on_aioev(documented):
    async def loop_package():
        return type(asyncio.get_running_loop()).__module__.partition(".")[0]

    local = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
    with (
        running([*documented("python dask_aioev.py scheduler"), *local, "--port", "0"]),
        running([*documented("python dask_aioev.py worker"), *local]),
        Client(scheduler_file="cluster.json", timeout=PATIENCE) as client,
    ):
        client.wait_for_workers(2, timeout=PATIENCE)
        assert client.run_on_scheduler(loop_package) == "aioev"
        assert list(client.run(loop_package).values()) == ["aioev", "aioev"]
        assert list(client.run(loop_package, nanny=True).values()) == ["aioev", "aioev"]

        squares = client.map(pow, range(200), [2] * 200)
        assert client.submit(sum, squares).result() == sum(n * n for n in range(200))

        first, second = client.nthreads()
        block = client.submit(bytes, 20_000_000, workers=[first])
        assert client.submit(len, block, workers=[second]).result() == 20_000_000
