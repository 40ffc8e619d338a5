"""connect, and the two clients that it gives."""

import asyncio
import os
import threading
import time
from collections.abc import Callable, Iterable, Mapping
from concurrent.futures import wait as wait_for
from typing import TypedDict, Unpack

from ._child import Call, Child, Message, log
from ._errors import Error, Invalid, Unavailable, error_of
from ._hold import Hold, awaited
from ._lease import Grant, Lease
from ._worker import Handler, Worker, in_tasks, in_threads

# The least time between two starts of the child, and between two tries of a worker's.
RESTART_AFTER = 1.0


class Terms(TypedDict, total=False):
    """Times are in seconds."""

    ttl: float
    stall_limit: float
    """The lease ends after this long with no `progress()`, and no commit on a fenced pool."""
    label: str


class HoldTerms(Terms, total=False):
    shared: bool
    permits: int
    min_hold: float


class WorkTerms(Terms, total=False):
    concurrency: int
    max_attempts: int
    grace: float


class _Link:
    """Keeps a child for this process. A call after its death, or after a fork, starts another."""

    def __init__(self, command: list[str], variables: Mapping[str, str]) -> None:
        self._command, self._variables = command, variables
        self._locks: dict[int, threading.Lock] = {}  # by process, since a fork copies a lock that is held
        self._child, self._pid, self._started = Child(command, variables), os.getpid(), time.monotonic()
        self.closed = False

    def _lock(self) -> threading.Lock:
        return self._locks.setdefault(os.getpid(), threading.Lock())

    def child(self) -> Child:
        with self._lock():
            if self.closed:
                raise Error("the block of fencepost.connect() has ended")
            # One that never served is not tried again at once, or an outage would start one for each request.
            rested = self._child.served or time.monotonic() - self._started >= RESTART_AFTER
            if self._pid != os.getpid() or (self._child.failure and rested):
                self._child = Child(self._command, self._variables)
                self._pid, self._started = os.getpid(), time.monotonic()
            return self._child

    def close(self) -> None:
        with self._lock():
            self.closed, child = True, self._child
        workers = [call for call in child.calls() if isinstance(call, Worker)]
        try:
            for worker in workers:
                worker.stop()
            wait_for([worker.done for worker in workers])
        finally:
            child.close()
        child.gone.result()


class _Client:
    def __init__(self, link: _Link) -> None:
        self._link = link

    def hold(self, name: str, *, wait: float | None = None, **terms: Unpack[HoldTerms]) -> Hold[Lease]:
        """Waits in line for the name, raises its fence, and holds it for a `with` or `async with` block.

        It raises Held if the name is still taken after `wait` seconds. If the lease is lost, the task
        inside an `async with` is cancelled, and either kind of block raises Lost.
        """
        return Hold(self._link.child, {"names": [name], "wait": wait, **terms}, lambda leases: leases[0])

    def hold_all(
        self, names: Iterable[str], *, wait: float | None = None, **terms: Unpack[HoldTerms]
    ) -> Hold[dict[str, Lease]]:
        """Is hold for up to 1,000 names, all or none. It gives their leases by name."""
        if isinstance(names, str):
            raise Invalid("hold_all takes a list of names, and hold takes one")
        fields = {"names": list(names), "wait": wait, **terms}
        return Hold(self._link.child, fields, lambda leases: {lease.name: lease for lease in leases})


class AsyncLeases(_Client):
    """Leases and fleets for asyncio."""

    async def add(self, fleet: str, *names: str, after: float = 0) -> list[str]:
        """Has each name run, now or after so many seconds. Returns those that are parked, and so will not."""
        return _parked(await self._ask("add", fleet=fleet, names=names, after=after))

    async def cancel(self, fleet: str, name: str, reason: str = "") -> bool:
        """Takes the name out of the fleet, and stops its handler. Returns whether it was there."""
        return _found(await self._ask("cancel", fleet=fleet, names=[name], reason=reason))

    async def work(self, fleet: str, handler: Handler, **terms: Unpack[WorkTerms]) -> None:
        """Calls `await handler(lease)` for each of the fleet's names, as if inside hold.

        A return finishes the name, After puts it to sleep, and any other exception costs an attempt.
        It works until it is cancelled or the client is closed. It then cancels the handlers, waits for
        them for up to `grace`, and leaves their names to other workers.
        """
        start = in_tasks(handler)
        while not self._link.closed:
            try:
                child = self._link.child()
                await awaited(child.ready)
                worker = _start_worker(child, fleet, start, terms)
                try:
                    _checked(await awaited(worker.done))
                finally:
                    if not worker.done.done():
                        worker.stop()
                        await awaited(worker.done)
                return
            except Unavailable as error:
                log.error("the worker of %r will start again: %s", fleet, error)
                await asyncio.sleep(RESTART_AFTER)

    async def _ask(self, op: str, **fields: object) -> Message:
        call = Call(self._link.child())
        await awaited(call.child.ready)
        call.child.request(call, op, fields)
        return await awaited(call.done)


class Leases(_Client):
    """Leases and fleets for threads. Its methods are those of AsyncLeases."""

    def add(self, fleet: str, *names: str, after: float = 0) -> list[str]:
        return _parked(self._ask("add", fleet=fleet, names=names, after=after))

    def cancel(self, fleet: str, name: str, reason: str = "") -> bool:
        return _found(self._ask("cancel", fleet=fleet, names=[name], reason=reason))

    def work(self, fleet: str, handler: Handler, **terms: Unpack[WorkTerms]) -> None:
        """Calls each handler on a thread of its own, until KeyboardInterrupt or until the client is closed.

        A thread cannot be cancelled, so a handler should call `lease.check()` between its steps.
        """
        while not self._link.closed:
            try:
                child = self._link.child()
                child.ready.result()
                worker = _start_worker(child, fleet, in_threads(handler), terms)
                try:
                    _checked(worker.done.result())
                finally:
                    if not worker.done.done():
                        worker.stop()
                        worker.done.result()
                return
            except Unavailable as error:
                log.error("the worker of %r will start again: %s", fleet, error)
                time.sleep(RESTART_AFTER)

    def _ask(self, op: str, **fields: object) -> Message:
        call = Call(self._link.child())
        call.child.ready.result()
        call.child.request(call, op, fields)
        return call.done.result()


def _start_worker(child: Child, fleet: str, start: Callable[[Grant], object], terms: WorkTerms) -> Worker:
    worker = Worker(child, start)
    child.request(worker, "work", {"fleet": fleet, **terms})
    return worker


def _checked(reply: Message) -> Message:
    if "error" in reply:
        raise error_of(reply["error"])
    return reply


def _parked(reply: Message) -> list[str]:
    return _checked(reply).get("parked", [])


def _found(reply: Message) -> bool:
    if "error" in reply and reply["error"]["code"] == "not_found":
        return False
    _checked(reply)
    return True


class connect:
    """Starts `leasectl serve` for a `with` or `async with` block, and fails unless its servers answer.

    It has leasectl's settings, such as FENCEPOST_REDIS_URL and FENCEPOST_SQL_URL, which the arguments
    override. `metrics` is a HOST:PORT for Prometheus. Leases that are still held at the end are lost.
    """

    def __init__(
        self,
        *,
        redis: str | None = None,
        sql: str | None = None,
        prefix: str | None = None,
        config: str | os.PathLike[str] | None = None,
        metrics: str | None = None,
        leasectl: str | os.PathLike[str] = "leasectl",
    ) -> None:
        # Variables, since anyone can read a command line, and a URL can have a password.
        given = {"REDIS_URL": redis, "SQL_URL": sql, "PREFIX": prefix, "CONFIG": config}
        self._variables = {f"FENCEPOST_{key}": os.fspath(value) for key, value in given.items() if value is not None}
        if "" in self._variables.values():  # it would fall back on another Redis or prefix, where every name is free
            raise Invalid("an argument of connect is empty")
        self._command = [os.fspath(leasectl), "serve", *(["--metrics", metrics] if metrics else [])]

    def __enter__(self) -> Leases:
        self._link = _Link(self._command, self._variables)
        child = self._link.child()
        try:
            child.ready.result()
            child.check()
        except BaseException:
            child.close()
            raise
        return Leases(self._link)

    async def __aenter__(self) -> AsyncLeases:
        self._link = _Link(self._command, self._variables)
        child = self._link.child()
        try:
            await awaited(child.ready)
            child.check()
        except BaseException:
            child.close()
            raise
        return AsyncLeases(self._link)

    def __exit__(self, *error: object) -> None:
        self._link.close()

    async def __aexit__(self, *error: object) -> None:
        await asyncio.to_thread(self._link.close)
