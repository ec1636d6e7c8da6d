"""Importing aioev leaves the rest of the process alone."""

import inspect
import subprocess
import sys


def test_import_while_another_thread_runs_a_stock_loop():
    """On 3.12 and 3.13, a count of spare iterators lies beside the counter of task names.

    The finder only fixes the moment at which the other thread gets its turn. Any file read
    during the import gives it one.
    """
    source = """
        import asyncio, pkgutil, sys, threading

        other = asyncio.SelectorEventLoop()
        threading.Thread(target=other.run_forever, daemon=True).start()

        def in_other(coroutine):
            return asyncio.run_coroutine_threadsafe(coroutine, other).result()

        async def wait(future):
            await future

        async def start_waiters(count):
            future = other.create_future()
            tasks = [other.create_task(wait(future)) for _ in range(count)]
            await asyncio.sleep(0)
            return future, tasks

        async def finish(future, tasks):
            future.set_result(None)
            await asyncio.wait(tasks)

        in_other(finish(*in_other(start_waiters(10))))
        three = in_other(start_waiters(3))

        class Finder:
            def find_spec(name, path, target=None):
                if name.endswith("._probe"):
                    in_other(finish(*three))

        sys.meta_path.insert(0, Finder)
        new_loop = pkgutil.resolve_name(sys.argv[1])

        async def main():
            await asyncio.gather(*(asyncio.sleep(0) for _ in range(100)))

        with asyncio.Runner(loop_factory=new_loop) as runner:
            runner.run(main())
        in_other(finish(*in_other(start_waiters(50))))
        print("survived")
    """
    done = subprocess.run(
        [sys.executable, "-c", inspect.cleandoc(source), "aioev:new_event_loop"],
        capture_output=True,
        text=True,
    )
    assert (done.returncode, done.stdout) == (0, "survived\n")


def test_default_names_start_at_one_and_are_shared_with_stock_tasks(run_script):
    done = run_script("""
        import asyncio

        loop = new_loop()
        makers = [loop.create_task, lambda coroutine: asyncio.Task(coroutine, loop=loop)] * 2
        tasks = [make(asyncio.sleep(0)) for make in makers]
        loop.run_until_complete(asyncio.wait(tasks))
        print(*(task.get_name() for task in tasks))
    """)
    # Python 3.11's counter is out of reach.
    shared = sys.version_info >= (3, 12)
    assert done.stdout.split()[: 4 if shared else 1] == [
        f"Task-{n + 1}" for n in range(4 if shared else 1)
    ]
