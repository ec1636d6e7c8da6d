"""pyperformance's async_tree programs, loaded from the installed package."""

import runpy
from importlib import resources

from benchmarks.job import Job

PROGRAM = "data-files/benchmarks/bm_async_tree/run_benchmark.py"


async def run(job: Job, variant: str, task_groups: bool) -> None:
    program = runpy.run_path(str(resources.files("pyperformance") / PROGRAM))
    leaves_per_tree = program["NUM_RECURSE_BRANCHES"] ** program["NUM_RECURSE_LEVELS"]

    async def grow(width: int, steps: int) -> int:
        tree = program["BENCHMARKS"][variant](use_task_groups=task_groups)
        leaf = tree.workload_func
        leaves = 0

        # The programs return nothing, so their leaves are counted.
        def counted_leaf() -> object:
            nonlocal leaves
            leaves += 1
            return leaf()

        tree.workload_func = counted_leaf
        await tree.run()
        return int(leaves == leaves_per_tree)

    await job.measure(grow)
