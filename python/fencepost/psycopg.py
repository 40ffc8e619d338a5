"""psycopg's pools, fenced.

Inside `hold`, or a fleet's handler, each connection that such a pool lends is in a
transaction that has the lease's token. It commits as the loan ends, and only if no
later holder has raised the fence. Anywhere else the pool is an ordinary one.
"""

import asyncio
import contextlib
import inspect
from collections.abc import AsyncIterator, Iterator
from typing import TYPE_CHECKING, Any, NoReturn

import psycopg
from psycopg.pq import TransactionStatus
from psycopg_pool import AsyncConnectionPool, ConnectionPool
from psycopg_pool.abc import ACT, CT

from ._errors import Error, Invalid, Lost
from ._lease import Grant, current

__all__ = ["AsyncFencedPool", "FencedPool"]

REFUSED = "ZF001"
BATCHER = "langgraph.store.base.batch"
GUARDED = "cursor", "commit", "rollback"

Connection = psycopg.Connection[Any] | psycopg.AsyncConnection[Any]


class FencedPool(ConnectionPool[CT]):
    """A ConnectionPool whose `connection()` is fenced by the leases that its caller holds."""

    if not TYPE_CHECKING:  # which keeps psycopg's signature

        def __init__(self, *args: object, **options: object) -> None:
            super().__init__(*args, **_with_defaults(options))

    @contextlib.contextmanager
    def connection(self, timeout: float | None = None) -> Iterator[CT]:
        fence = _Fence()
        if not fence.grants:
            with super().connection(timeout) as conn:
                yield conn
            return
        conn = super().getconn(timeout)
        try:
            with fence.judging(), conn, fence.lending(conn):
                psycopg.ClientCursor(conn).execute(*fence.statement(conn))
                yield conn
        finally:
            self.putconn(conn)

    def getconn(self, timeout: float | None = None) -> CT:
        fence = _no_fence()
        conn = super().getconn(timeout)
        fence.guard(conn)
        return conn

    def putconn(self, conn: CT) -> None:
        _unguard(conn)
        super().putconn(conn)


class AsyncFencedPool(AsyncConnectionPool[ACT]):
    """An AsyncConnectionPool whose `connection()` is fenced by the leases that its caller holds."""

    if not TYPE_CHECKING:  # which keeps psycopg's signature

        def __init__(self, *args: object, **options: object) -> None:
            super().__init__(*args, **_with_defaults(options))

    @contextlib.asynccontextmanager
    async def connection(self, timeout: float | None = None) -> AsyncIterator[ACT]:
        _refuse_bare_store()
        fence = _Fence()
        if not fence.grants:
            async with super().connection(timeout) as conn:
                yield conn
            return
        conn = await super().getconn(timeout)
        try:
            with fence.judging():
                async with conn:
                    with fence.lending(conn):
                        await psycopg.AsyncClientCursor(conn).execute(*fence.statement(conn))
                        yield conn
        finally:
            await self.putconn(conn)

    async def getconn(self, timeout: float | None = None) -> ACT:
        fence = _no_fence()
        conn = await super().getconn(timeout)
        fence.guard(conn)
        return conn

    async def putconn(self, conn: ACT) -> None:
        _unguard(conn)
        await super().putconn(conn)


def _with_defaults(options: dict[str, Any]) -> dict[str, Any]:
    """Turns prepared statements off unless they are asked for, since PgBouncer may not have them."""
    kwargs = options.get("kwargs") or {}
    return options if callable(kwargs) else {**options, "kwargs": {"prepare_threshold": None, **kwargs}}


def _no_fence() -> "_Fence":
    if (fence := _Fence()).grants:
        raise Invalid("getconn() cannot be fenced: under a lease, use `with pool.connection()`")
    return fence


def _refuse_bare_store() -> None:
    """LangGraph's async store makes everyone's calls from one task, which has none of their leases."""
    task = asyncio.current_task()
    job = task and task.get_coro()
    if inspect.iscoroutine(job) and job.cr_frame and job.cr_frame.f_globals.get("__name__") == BATCHER:
        raise Invalid("this store cannot be fenced as it is: wrap it in fencepost.langgraph.FencedStore")


def _refuse_end() -> NoReturn:
    raise psycopg.ProgrammingError("a fenced connection commits or rolls back only as its block ends")


def _unguard(conn: Connection) -> None:
    for method in GUARDED:
        vars(conn).pop(method, None)


def _begin(conn: Connection) -> str:
    """Returns the BEGIN that psycopg would send by itself, in a round trip of its own, without autocommit."""
    level = f" ISOLATION LEVEL {conn.isolation_level.name.replace('_', ' ')}" if conn.isolation_level else ""
    return f"BEGIN{level}{' READ ONLY' if conn.read_only else ''}{' DEFERRABLE' if conn.deferrable else ''}; "


class _Fence:
    """What one loan must check, which is decided by the context that asks for it."""

    def __init__(self) -> None:
        for grant in current():
            if not grant.finished and grant.lost():
                raise Lost(grant.loss)
        # Several holders of a name would fence each other, so they have no fence.
        exclusive = [grant for grant in current() if grant.exclusive]
        # A task can outlive the block that started it. It may still read. A lease of its own
        # lets it write, unless it took that inside a block that then ended in a loss.
        ended = [grant for grant in exclusive if grant.finished and (grant.loss or grant is exclusive[-1])]
        self.outlived = bool(ended)
        self.grants: list[Grant] = ended[-1:] or [grant for grant in exclusive if not grant.finished]
        if not all(grant.fenced and grant.child.sql_hold for grant in self.grants):
            raise Invalid("a fenced pool needs its database in FENCEPOST_SQL_URL, or in connect's sql")

    def statement(self, conn: Connection) -> tuple[bytes, tuple[object, ...] | None]:
        """Begins the transaction, for a cursor that binds on the client and so can send two statements."""
        begin = _begin(conn) if conn.autocommit else ""
        if self.outlived:
            return f"{begin}SET TRANSACTION READ ONLY".encode(), None
        leases = [lease for grant in self.grants for lease in grant.leases]
        hold = self.grants[-1].child.sql_hold.replace("%", "%%")
        return (
            f"{begin}SELECT {hold}(name, token) FROM unnest(%s::text[], %s::bigint[]) AS held (name, token)".encode(),
            ([lease.name for lease in leases], [lease.token for lease in leases]),
        )

    def guard(self, conn: Connection) -> None:
        """Keeps the connection from being used under a lease that it knows nothing of."""
        make = conn.cursor

        def cursor(*args: Any, **options: Any) -> object:
            if not self.outlived and any(g.exclusive and not g.finished and g not in self.grants for g in current()):
                raise Invalid("this connection was borrowed before the hold, so it is not fenced: borrow it inside")
            return make(*args, **options)

        vars(conn)["cursor"] = cursor

    @contextlib.contextmanager
    def lending(self, conn: Connection) -> Iterator[None]:
        """Keeps the block in one transaction, and raises unless that may commit."""
        self.guard(conn)
        vars(conn).update(commit=_refuse_end, rollback=_refuse_end)
        try:
            yield
        finally:
            _unguard(conn)
        status = conn.info.transaction_status
        if status != TransactionStatus.INTRANS:  # PostgreSQL would take the COMMIT, and roll back
            raise Error("the fenced transaction has failed or ended: wrap what may fail in `conn.transaction()`")
        for grant in self.grants:
            if not self.outlived and grant.lost():
                raise Lost(grant.loss)

    @contextlib.contextmanager
    def judging(self) -> Iterator[None]:
        """Turns a refusal into the end of the leases, and a commit into progress."""
        try:
            yield
        except psycopg.Error as error:
            if self.outlived and isinstance(error, psycopg.errors.ReadOnlySqlTransaction):
                raise Lost(self.grants[0].loss_by("its block has ended, so this task may only read")) from error
            if error.sqlstate != REFUSED:
                raise
            for grant in self.grants:
                grant.refused = True
                grant.lose(grant.loss_by(error.diag.message_primary or str(error)))
            raise Lost(self.grants[-1].loss_by(error.diag.message_primary or str(error))) from error
        for grant in self.grants:
            grant.committed = True
            grant.leases[0].progress()
