import asyncio
import inspect
import subprocess
import sys
import threading
from contextlib import closing

import pytest

import aioev

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning")  # policies, from 3.14


async def running_loop():
    return asyncio.get_running_loop()


def run_python(source):
    command = [sys.executable, "-W", "error", "-c", inspect.cleandoc(source)]
    done = subprocess.run(command, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout


def set_policy():
    asyncio.set_event_loop_policy(aioev.EventLoopPolicy())


def test_import_changes_nothing_in_asyncio_and_warns_of_nothing():
    changed = run_python("""
        import asyncio, signal, sys

        def snapshot():
            modules = [m for name, m in sys.modules.items() if name.split(".")[0] == "asyncio"]
            classes = [c for m in modules for c in vars(m).values() if isinstance(c, type)]
            return {
                (owner, name): value
                for owner in modules + classes
                for name, value in vars(owner).items()
            } | {number: signal.getsignal(number) for number in signal.valid_signals()}

        before = snapshot()
        import aioev
        after = snapshot()
        print([key for key in before if after.get(key) is not before[key]])
    """)
    assert changed == "[]\n"


def test_import_needs_only_the_standard_library_and_leaves_no_thread_or_descriptor():
    added = run_python("""
        import os, sys

        def held():
            return os.listdir("/proc/self/fd"), os.listdir("/proc/self/task")

        modules, before = set(sys.modules), held()
        import aioev
        assert held() == before
        packages = {name.split(".")[0] for name in set(sys.modules) - modules}
        print(*(name for name in packages - sys.stdlib_module_names if name[0] != "_"))
    """)
    assert added == "aioev\n"


def test_run_warns_of_nothing():
    source = "import aioev, asyncio; print(aioev.run(asyncio.sleep(0.001, 'quiet')))"
    assert run_python(source) == "quiet\n"


def test_the_loop_makes_aioevs_own_futures_and_tasks():
    async def main():
        return asyncio.get_running_loop().create_future(), asyncio.current_task()

    assert tuple(map(type, aioev.run(main()))) == (aioev.Future, aioev.Task)
    assert aioev.Future is not asyncio.Future and issubclass(aioev.Future, asyncio.Future)
    assert aioev.Task is not asyncio.Task and issubclass(aioev.Task, asyncio.Task)


def test_runner_with_the_loop_factory():
    with asyncio.Runner(loop_factory=aioev.new_event_loop) as runner:
        assert type(runner.run(running_loop())) is aioev.Loop


@pytest.mark.parametrize("choose_aioev", [set_policy, aioev.install])
def test_policy_puts_plain_asyncio_on_aioev(choose_aioev):
    choose_aioev()
    assert isinstance(asyncio.get_event_loop_policy(), aioev.EventLoopPolicy)
    loops = [asyncio.run(running_loop())]
    thread = threading.Thread(target=lambda: loops.append(asyncio.run(running_loop())))
    thread.start()
    thread.join()
    with closing(asyncio.new_event_loop()) as loop:
        asyncio.set_event_loop(loop)
        loops.append(asyncio.get_event_loop())
    assert list(map(type, loops)) == [aioev.Loop] * 3
    asyncio.set_event_loop_policy(None)
    assert not isinstance(asyncio.run(running_loop()), aioev.Loop)


def test_subprocesses_work_under_the_policy():
    async def main():
        return await (await asyncio.create_subprocess_shell("exit 3")).wait()

    set_policy()
    assert asyncio.run(main()) == 3


def test_run_closes_its_loop_and_leaves_the_default_alone():
    loop = aioev.run(running_loop())
    assert type(loop) is aioev.Loop and loop.is_closed()
    assert not isinstance(asyncio.run(running_loop()), aioev.Loop)


def test_run_takes_debug_and_a_loop_factory():
    class Mine(aioev.Loop):
        pass

    assert aioev.run(running_loop(), debug=True).get_debug() is True
    assert aioev.run(running_loop(), debug=False).get_debug() is False
    assert type(aioev.run(running_loop(), loop_factory=Mine)) is Mine


def test_run_raises_what_main_raises_and_cancels_the_other_tasks():
    others = []

    async def main():
        others.append(asyncio.create_task(asyncio.sleep(1000)))
        await asyncio.sleep(0)
        raise KeyError("from main")

    with pytest.raises(KeyError, match="from main"):
        aioev.run(main())
    assert others[0].cancelled()


def test_run_refuses_what_asyncio_run_refuses():
    async def nested():
        with closing(running_loop()) as coroutine:
            aioev.run(coroutine)

    with pytest.raises((TypeError, ValueError)) as stock:
        asyncio.run(running_loop)
    with pytest.raises(stock.type):
        aioev.run(running_loop)
    with pytest.raises(RuntimeError, match="cannot be called from a running event loop"):
        aioev.run(nested())


def test_unknown_name_is_an_attribute_error():
    assert not hasattr(aioev, "EventLoopPolice")
