"""A fleet's worker: it starts a task or a thread for each run that the child grants."""

import asyncio
import contextlib
import contextvars
import inspect
import threading
from collections.abc import Callable, Iterator

from ._child import Call, Child, Message, log
from ._errors import After, Error, NoRetry, Stopped
from ._lease import Cancelling, Grant, Lease, covering, printable

Handler = Callable[[Lease], object]


class Worker(Call):
    def __init__(self, child: Child, start: Callable[[Grant], object]) -> None:
        super().__init__(child)
        self._start = start

    def hear(self, message: Message) -> None:
        if message["event"] != "granted":
            return super().hear(message)
        run = Grant(self.child)
        run.id = message["id"]
        try:
            self.child.enter(run)
            run.hear(message)
            self._start(run)
        except (Error, RuntimeError) as error:  # the child or the loop has closed, or there are no more threads
            run.finish("interrupted", reason=str(error))
            self.stop()

    def stop(self) -> None:
        """Takes no more names, and tells the handlers to stop. done follows when they have, or after the grace."""
        self.child.send("finish", id=self.id, outcome="ok")


def in_threads(handler: Handler) -> Callable[[Grant], None]:
    def call(run: Grant) -> None:
        with _reporting(run), covering(run, inherit=False):
            run.leases[0].check()
            _returned(handler(run.leases[0]))

    return lambda run: threading.Thread(target=call, args=(run,), name="fencepost_handler", daemon=True).start()


def in_tasks(handler: Handler) -> Callable[[Grant], object]:
    loop = asyncio.get_running_loop()
    tasks: set[asyncio.Task[None]] = set()  # the loop keeps only weak references

    async def call(run: Grant) -> None:
        task = asyncio.current_task()
        assert task
        with _reporting(run), covering(run, inherit=False):
            try:
                with Cancelling(run):
                    result = handler(run.leases[0])
                    _returned(await result if inspect.isawaitable(result) else result)
            except asyncio.CancelledError as error:
                if not task.cancelling():
                    raise RuntimeError("something that the handler awaited was cancelled") from error
            if task.cancelling():  # it may have returned early
                raise Stopped("the handler's task was cancelled")

    def ended(task: asyncio.Task[None], run: Grant) -> None:
        tasks.discard(task)
        if not run.finished:
            run.finish("interrupted", reason="the handler's task was cancelled before it began")

    def begin(run: Grant) -> None:
        task = loop.create_task(call(run))
        tasks.add(task)
        task.add_done_callback(lambda task: ended(task, run))

    context = contextvars.copy_context()
    return lambda run: loop.call_soon_threadsafe(begin, run, context=context)


def _returned(result: object) -> None:
    """Keeps a name from being finished by mistake."""
    if isinstance(result, After | NoRetry):
        raise result
    if inspect.isawaitable(result):
        raise TypeError("the handler returned an awaitable: an async handler needs `async with fencepost.connect()`")


@contextlib.contextmanager
def _reporting(run: Grant) -> Iterator[None]:
    """Tells the child how the handler ended."""
    outcome, reason, after = "ok", None, None
    try:
        yield
    except After as sleep:
        outcome, after = "sleep", min(sleep.seconds, 1e10)
    except Stopped as stop:
        outcome, reason = "interrupted", str(stop)
    except Exception as error:
        outcome, reason = "park" if isinstance(error, NoRetry) else "failed", f"{type(error).__name__}: {error}"
        if not run.lost():
            log.exception("the handler of %r failed", run.leases[0].name)
    except BaseException as error:
        outcome, reason = "interrupted", repr(error)
        raise
    finally:
        if run.lost():  # even a return proves nothing now
            outcome, reason = "interrupted", run.loss
        run.finish(outcome, reason=reason and printable(reason), after=after)
