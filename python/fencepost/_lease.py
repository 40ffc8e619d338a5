"""A grant as its holder sees it, and the block of code that it covers."""

import asyncio
import contextlib
import math
import threading
import time
import weakref
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextvars import ContextVar

from ._child import Call, Child, Granted, Message, promise
from ._errors import Error, Lost, error_of


class Grant(Call):
    """A request for some names, or a fleet's run, until its last message."""

    def __init__(self, child: Child) -> None:
        super().__init__(child)
        self.answered: Future[Message] = promise()  # by granted, or by done
        self.leases: list[Lease] = []
        self.fenced = False
        self.loss = ""  # never cleared
        self.stop: Error | None = None
        self.refused = self.committed = self.finished = False
        self.runner: Callable[[], object] = lambda: None  # the task or thread that is in its block
        self.interrupt: Callable[[], object] = lambda: None

    def hear(self, message: Message) -> None:
        match message["event"]:
            case "granted":
                self.leases = [Lease(self, granted) for granted in message["leases"]]
                self.fenced, self.until = message["leases"][0]["fenced"], message["until"]
                self.child.look_by(self.until)
                self.answered.set_result(message)
            case "renewed" if not self.lost():  # a late renewal revives nothing
                self.until = message["until"]
            case "lost":
                self.lose(message["error"]["message"])
            case "stop":
                self.stop = error_of(message["error"])
                self.interrupt()
            case "done":
                if not self.leases:
                    self.answered.set_result(message)
                self.lose(self.loss_by(message["error"]["message"] if "error" in message else "it has ended"))
        super().hear(message)

    @property
    def exclusive(self) -> bool:
        return self.leases[0].limit == 1

    def loss_by(self, cause: str) -> str:
        return f"the lease on {', '.join(repr(lease.name) for lease in self.leases[:3])} is lost: {cause}"

    def expire(self) -> None:
        self.lose(self.loss_by("it was not renewed in time"))

    def lose(self, loss: str) -> None:
        self.until = math.inf
        if not self.loss and not self.finished:
            self.loss = loss
            self.interrupt()

    def lost(self) -> str:
        """Returns any loss. It reads the clock, so it is right straight after a pause."""
        if self.child.failure:
            self.lose(self.loss_by(str(self.child.failure)))
        elif time.monotonic() >= self.until:
            self.expire()
        return self.loss

    def finish(self, outcome: str, **fields: object) -> None:
        """Says that the work has stopped."""
        self.lost()
        if self.refused:
            outcome, fields = "refused", {"reason": printable(self.loss)}
        self.finished, self.until = True, math.inf
        self.child.send("finish", id=self.id, outcome=outcome, committed=self.committed, **fields)


class Lease:
    """One grant of a name. It is safe to use from any thread."""

    def __init__(self, grant: Grant, granted: Granted) -> None:
        self._grant = grant
        self.name = granted["name"]
        self.token = granted["token"]
        """The fencing token, which is above every earlier one for the name."""
        self.slot = granted["slot"]
        """A number below `limit` that no other holder of the name has."""
        self.limit = granted["limit"]

    def __repr__(self) -> str:
        return f"Lease({self.name!r}, token={self.token})"

    def check(self) -> None:
        """Raises Lost if the lease has ended, or Stopped if a fleet's handler is to stop.

        A task is cancelled at those times. A thread cannot be, so it calls this between steps.
        """
        grant = self._grant
        if grant.lost() or grant.finished:
            raise Lost(grant.loss or grant.loss_by("its block has ended"))
        if grant.stop:
            raise grant.stop.with_traceback(None)

    def progress(self, *, reset_attempts: bool = False) -> None:
        """Says that the work is moving, for a stall limit. In a fleet, it can also give the name its attempts back."""
        self._grant.child.send("progress", id=self._grant.id, reset_attempts=reset_attempts)


def printable(text: str) -> str:
    """Returns the start of text, in a form that can always be sent."""
    return text[:2000].encode(errors="replace").decode()


# The grants whose blocks this context is in, or was copied in, from the outermost.
_grants: ContextVar[tuple[Grant, ...]] = ContextVar("fencepost", default=())


def current() -> tuple[Grant, ...]:
    return _grants.get()


@contextlib.contextmanager
def covering(grant: Grant, *, inherit: bool = True) -> Iterator[None]:
    """Puts the block, and the tasks that it starts, under the grant."""
    grant.runner, before = weakref.ref(runner()), current()
    # Only a grant with a fence of its own lets a task that has outlived its hold write again.
    hidden = [g for g in before if not inherit or (g.finished and (grant.exclusive or not g.exclusive))]
    _grants.set((*(outer for outer in before if outer not in hidden), grant))
    try:
        yield
    finally:
        # A generator's block can end out of turn, or in another context, whose grants must stay.
        if grant in (now := current()):
            in_order = dict.fromkeys((*before, *now))
            _grants.set(tuple(g for g in in_order if g in hidden or (g in now and g is not grant)))


def runner() -> object:
    """Returns the current task, or else thread."""
    try:
        return asyncio.current_task() or threading.current_thread()
    except RuntimeError:
        return threading.current_thread()


class Cancelling:
    """Cancels the current task if the grant is lost, or told to stop, inside the block.

    The cancellation leaves the block as Lost or Stopped, as that of asyncio.timeout does as TimeoutError.
    """

    def __init__(self, grant: Grant) -> None:
        task = asyncio.current_task()
        assert task
        self._grant, self._loop = grant, task.get_loop()
        self._task: asyncio.Task[object] | None = task
        self._inside = False
        self._earlier, self._cancels = task.cancelling(), 0

    def __enter__(self) -> None:
        self._inside = True
        self._grant.interrupt = self._interrupt
        try:
            self._grant.leases[0].check()
        except Error:
            self._inside = False
            raise
        assert self._task
        self._task.add_done_callback(self._let_go)

    def _let_go(self, task: object) -> None:
        """The task has left a generator inside the block, which its traceback would keep from ever being closed."""
        self._task = None

    def _interrupt(self) -> None:
        with contextlib.suppress(RuntimeError):  # the loop has closed
            self._loop.call_soon_threadsafe(self._cancel)

    def _cancel(self) -> None:
        if self._inside and self._task:
            self._cancels += 1
            self._task.cancel()

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        self._inside = False
        if not self._task:
            return
        self._task.remove_done_callback(self._let_go)
        for _ in range(self._cancels):
            self._task.uncancel()
        if isinstance(error, asyncio.CancelledError) and self._cancels and self._task.cancelling() <= self._earlier:
            self._grant.leases[0].check()
