"""Tracers, profilers and debuggers that look into tasks."""

import asyncio
import cProfile
import io
import os
import pstats
import subprocess
import sys
import time

import pytest
import sentry_sdk
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
from sentry_sdk.integrations.asyncio import AsyncioIntegration
from support.versions import since


async def innermost(event):
    await event.wait()


async def outermost(event):
    await innermost(event)


async def test_sentry_task_factory_reports_each_failure_with_its_own_scope():
    events = []

    class Collector(sentry_sdk.Transport):
        def capture_envelope(self, envelope):
            events.append(envelope.get_event())

    async def fail(job):
        sentry_sdk.set_tag("job", job)
        await asyncio.sleep(0.001)
        raise ValueError(job)

    sentry_sdk.init(
        dsn="http://key@127.0.0.1/1",
        transport=Collector,
        default_integrations=False,
        integrations=[AsyncioIntegration()],
    )
    await asyncio.gather(fail("one"), fail("two"), return_exceptions=True)
    reported = {e["tags"]["job"]: e["exception"]["values"][0]["value"] for e in events if e}
    assert reported == {"one": "one", "two": "two"}


async def test_opentelemetry_spans_keep_their_parents():
    exporter, provider = InMemorySpanExporter(), TracerProvider()
    provider.add_span_processor(SimpleSpanProcessor(exporter))
    tracer = provider.get_tracer("test")
    loop = asyncio.get_running_loop()

    async def request(name):
        def mark(place):
            tracer.start_span(f"{name} {place}").end()

        async def child():
            await asyncio.sleep(0.001)
            mark("task")

        with tracer.start_as_current_span(name):
            loop.call_soon(mark, "callback")
            loop.call_later(0, mark, "timer")
            task = asyncio.create_task(child())
            task.add_done_callback(lambda _: mark("done"))
            await task
            await asyncio.to_thread(mark, "thread")

    await asyncio.gather(request("a"), request("b"))
    spans = exporter.get_finished_spans()
    names = {span.context.span_id: span.name for span in spans}
    parents = {span.name: names[span.parent.span_id] for span in spans if span.parent}
    places = ("callback", "timer", "task", "done", "thread")
    assert parents == {f"{name} {place}": name for name in "ab" for place in places}


async def block_in_a_task_and_a_callback():
    async def blocking_task():
        await asyncio.sleep(0)
        time.sleep(0.02)

    def blocking_callback():
        time.sleep(0.02)

    asyncio.get_running_loop().call_later(0, blocking_callback)
    await asyncio.create_task(blocking_task(), name="the-task")


async def test_aiodebug_reports_slow_callbacks():
    from aiodebug import log_slow_callbacks

    reports = []
    log_slow_callbacks.enable(0.01, lambda name, _: reports.append(name))
    await block_in_a_task_and_a_callback()
    assert any("the-task" in name for name in reports)
    assert any("blocking_callback" in name for name in reports)


@pytest.mark.time_limit(60)
async def test_logfire_reports_slow_callbacks(tmp_path):
    import logfire  # slow to import

    exporter = InMemorySpanExporter()
    logfire.configure(
        send_to_logfire=False,
        console=False,
        config_dir=tmp_path,
        additional_span_processors=[SimpleSpanProcessor(exporter)],
    )
    with logfire.log_slow_async_callbacks(0.01):
        await block_in_a_task_and_a_callback()
    names = [span.attributes["name"] for span in exporter.get_finished_spans()]
    assert any(name.startswith("task the-task") and "blocking_task" in name for name in names)
    assert any(name.startswith("callback") and "blocking_callback" in name for name in names)


def test_cprofile_counts_calls_in_tasks_and_callbacks(new_loop):
    def work():
        pass

    async def worker():
        asyncio.get_running_loop().call_soon(work)
        await asyncio.sleep(0.001)
        work()

    async def main():
        await asyncio.gather(*(worker() for _ in range(10)))

    with asyncio.Runner(loop_factory=new_loop) as runner, cProfile.Profile() as profile:
        runner.run(main())
    functions = pstats.Stats(profile).get_stats_profile().func_profiles
    assert functions["work"].ncalls == "20"
    assert functions["worker"].ncalls == "20"


async def test_get_stack_shows_a_waiting_task_and_a_failed_one():
    waiting = asyncio.create_task(outermost(asyncio.Event()))
    failed = asyncio.create_task(outermost(None))
    await asyncio.wait([failed])
    assert [frame.f_code.co_name for frame in waiting.get_stack()] == ["outermost"]
    assert [frame.f_code.co_name for frame in failed.get_stack()] == ["outermost", "innermost"]
    assert isinstance(failed.exception(), AttributeError)


@since(3, 14)
async def test_print_call_graph_follows_the_awaiting_tasks():
    async def parent():
        await child

    child = asyncio.create_task(outermost(asyncio.Event()), name="the-child")
    asyncio.create_task(parent(), name="the-parent")
    await asyncio.sleep(0)
    asyncio.print_call_graph(child, file=(graph := io.StringIO()))
    below, _, above = graph.getvalue().partition("Awaited by")
    assert all(word in below for word in ("the-child", "innermost", "outermost"))
    assert "the-parent" in above


@since(3, 14)
async def test_asyncio_ps_lists_tasks_from_outside_the_process():
    event = asyncio.Event()
    asyncio.current_task().set_name("the-parent")

    def inspect_this_process():
        command = [sys.executable, "-m", "asyncio", "ps", str(os.getpid())]
        tables.append(subprocess.run(command, capture_output=True, text=True))
        event.set()

    tables = []
    child = asyncio.create_task(outermost(event), name="the-child")
    asyncio.get_running_loop().call_soon(inspect_this_process)
    await child
    assert tables[0].returncode == 0, tables[0].stderr
    (row,) = (line for line in tables[0].stdout.splitlines() if "the-child" in line)
    assert "innermost -> outermost" in row
    assert "the-parent" in row
