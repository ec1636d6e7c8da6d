"""The interpreter for random programs, which are lists of steps: (method's name, *arguments)."""

import asyncio

NEVER = 10**6


class Interpreter:
    """A subclass adds its own steps, and `actor`, `note` and `describe` to say what is logged."""

    def __init__(self, loop, queue_size):
        self.loop, self.log, self.tasks = loop, [], []
        self.queue, self.event = asyncio.Queue(queue_size), asyncio.Event()
        self.mutex, self.permits = asyncio.Lock(), asyncio.Semaphore(2)
        loop.set_exception_handler(self.note_error)

    def note_error(self, _loop, context):
        if "handle" in context:  # the other reports come whenever the collector runs
            self.log.append(("error", self.describe(context["exception"])))

    def target(self, number):
        return self.tasks[number % len(self.tasks)]

    async def perform(self, body):
        me = asyncio.current_task()
        for name, *args in body:
            try:
                result = getattr(self, name)(*args)
                if asyncio.iscoroutine(result):
                    result = await result
            except (Exception, asyncio.CancelledError) as error:
                self.note(me, name, self.describe(error))
                raise
            self.note(me, name, result)

    async def catch(self, body, *_):
        try:
            await self.perform(body)
        except (Exception, asyncio.CancelledError) as error:
            return self.describe(error)

    async def lock(self, body, *_):
        async with self.mutex as nothing:
            await self.perform(body)
        return nothing

    async def semaphore(self, body, *_):
        async with self.permits as nothing:
            await self.perform(body)
        return nothing

    def wait_for(self, body, *_):
        return asyncio.wait_for(self.loop.create_task(self.actor(body)), NEVER)
