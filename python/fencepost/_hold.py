"""The block of `with leases.hold(...)`."""

import asyncio
import contextlib
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import Future, wait
from types import TracebackType
from typing import Generic, TypeVar, cast

from ._child import Child, Message
from ._errors import Invalid, Lost, error_of
from ._lease import Cancelling, Grant, Lease, covering, current, runner

T = TypeVar("T")

# How long a lease that is lost waits to hear of its release, since the child may be frozen.
LAST_WAIT = 1.5


class Hold(Generic[T]):
    """Takes its names on entry and releases them on exit, under `with` or `async with`."""

    def __init__(self, child: Callable[[], Child], terms: Mapping[str, object], pick: Callable[[list[Lease]], T]):
        self._child, self._terms, self._pick = child, terms, pick
        self._block = contextlib.ExitStack()
        self._grant: Grant | None = None

    def __enter__(self) -> T:
        child = self._child()
        child.ready.result()
        grant = self._ask(child)
        with self._entering(grant):
            self._begin(grant, grant.answered.result())
            grant.leases[0].check()
        return self._pick(grant.leases)

    async def __aenter__(self) -> T:
        child = self._child()
        await awaited(child.ready)
        grant = self._ask(child)
        with self._entering(grant):
            self._begin(grant, await awaited(grant.answered))
            self._block.enter_context(Cancelling(grant))
        return self._pick(grant.leases)

    def __exit__(self, kind: type[BaseException] | None, error: BaseException | None, at: TracebackType | None) -> None:
        grant, error = self._end(error)
        wait([grant.done], LAST_WAIT if grant.loss else None)
        _report(grant, error)

    async def __aexit__(
        self, kind: type[BaseException] | None, error: BaseException | None, at: TracebackType | None
    ) -> None:
        grant, error = self._end(error)
        if not isinstance(error, GeneratorExit):  # after which a coroutine may not wait
            await asyncio.wait([asyncio.wrap_future(grant.done)], timeout=LAST_WAIT if grant.loss else None)
        _report(grant, error)

    def _ask(self, child: Child) -> Grant:
        if self._grant:
            raise Invalid("a hold is entered once: call hold again")
        self._refuse_deadlock(child)
        self._grant = Grant(child)
        child.request(self._grant, "hold", self._terms)
        return self._grant

    def _refuse_deadlock(self, child: Child) -> None:
        if self._terms["wait"] is not None:
            return
        shares = self._terms.get("shared") or self._terms.get("permits")
        for grant in current():
            if grant.child is child and grant.runner() is runner() and not grant.finished:
                for lease in grant.leases:
                    if lease.name in cast(list[str], self._terms["names"]) and (grant.exclusive or not shares):
                        raise Invalid(f"{lease.name!r} is held here already, so this hold would wait for itself")

    @contextlib.contextmanager
    def _entering(self, grant: Grant) -> Iterator[None]:
        """Gives back the place in line, or the grant, if the block is not reached."""
        try:
            yield
        except BaseException:
            self._block.close()
            grant.finish("unused")
            raise

    def _begin(self, grant: Grant, answer: Message) -> None:
        if "error" in answer:
            raise error_of(answer["error"])
        self._block.enter_context(covering(grant))

    def _end(self, error: BaseException | None) -> tuple[Grant, BaseException | None]:
        assert self._grant
        try:
            self._block.__exit__(type(error) if error else None, error, None)
        except Lost as loss:  # which was our own cancellation
            error = loss
        self._grant.finish("failed" if error else "ok")
        return self._grant, error


def _report(grant: Grant, error: BaseException | None) -> None:
    """Raises any loss, in place of the block's own error. Someone else's cancellation, or an exit, goes first."""
    fault = grant.done.result().get("error") if grant.done.done() else None
    loss = grant.loss or (fault["message"] if fault and fault["code"] == "lost" else "")
    if isinstance(error, Lost):
        raise error
    if loss and (error is None or isinstance(error, Exception)):
        raise Lost(loss) from error


async def awaited(future: "Future[T]") -> T:
    return future.result() if future.done() else await asyncio.wrap_future(future)
