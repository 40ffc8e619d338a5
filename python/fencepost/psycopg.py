"""psycopg's pools, fenced.

Inside `hold`, or a fleet's handler, each connection that such a pool lends is in a
transaction that has the lease's token. It commits as the loan ends, and only if no
later holder has raised the fence. Anywhere else the pool is an ordinary one.
"""

import contextlib
from collections.abc import AsyncIterator, Iterator
from typing import TYPE_CHECKING, Any

import psycopg
from psycopg.pq import TransactionStatus
from psycopg_pool import AsyncConnectionPool, ConnectionPool
from psycopg_pool.abc import ACT, CT

from ._errors import Error, Invalid, Lost
from ._lease import Grant, current

__all__ = ["AsyncFencedPool", "FencedPool"]

REFUSED = "ZF001"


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
            with fence.judging(), conn.transaction():
                psycopg.Cursor(conn).execute(*fence.statement(), prepare=False)
                yield conn
                fence.before_commit(conn.info.transaction_status)
        finally:
            self.putconn(conn)

    def getconn(self, timeout: float | None = None) -> CT:
        _refuse_getconn()
        return super().getconn(timeout)


class AsyncFencedPool(AsyncConnectionPool[ACT]):
    """An AsyncConnectionPool whose `connection()` is fenced by the leases that its caller holds."""

    if not TYPE_CHECKING:  # which keeps psycopg's signature

        def __init__(self, *args: object, **options: object) -> None:
            super().__init__(*args, **_with_defaults(options))

    @contextlib.asynccontextmanager
    async def connection(self, timeout: float | None = None) -> AsyncIterator[ACT]:
        fence = _Fence()
        if not fence.grants:
            async with super().connection(timeout) as conn:
                yield conn
            return
        conn = await super().getconn(timeout)
        try:
            with fence.judging():
                async with conn.transaction():
                    await psycopg.AsyncCursor(conn).execute(*fence.statement(), prepare=False)
                    yield conn
                    fence.before_commit(conn.info.transaction_status)
        finally:
            await self.putconn(conn)

    async def getconn(self, timeout: float | None = None) -> ACT:
        _refuse_getconn()
        return await super().getconn(timeout)


def _with_defaults(options: dict[str, Any]) -> dict[str, Any]:
    """Turns prepared statements off unless they are asked for, since PgBouncer may not have them."""
    kwargs = options.get("kwargs") or {}
    return options if callable(kwargs) else {**options, "kwargs": {"prepare_threshold": None, **kwargs}}


def _refuse_getconn() -> None:
    if _Fence().grants:
        raise Invalid("getconn() cannot be fenced: under a lease, use `with pool.connection()`")


class _Fence:
    """What one loan must check, which is decided by the context that asks for it."""

    def __init__(self) -> None:
        for grant in current():
            if not grant.finished and grant.lost():
                raise Lost(grant.loss)
        # Several holders of a name would fence each other, so they have no fence.
        exclusive = [grant for grant in current() if grant.leases[0].limit == 1]
        # A task can outlive the block that started it. It may still read.
        self.outlived = bool(exclusive) and exclusive[-1].finished
        self.grants: list[Grant] = exclusive[-1:] if self.outlived else [g for g in exclusive if not g.finished]
        if not all(grant.fenced and grant.child.sql_hold for grant in self.grants):
            raise Invalid("a fenced pool needs its database in FENCEPOST_SQL_URL, or in connect's sql")

    def statement(self) -> tuple[bytes, tuple[object, ...] | None]:
        if self.outlived:
            return b"SET TRANSACTION READ ONLY", None
        leases = [lease for grant in self.grants for lease in grant.leases]
        hold = self.grants[-1].child.sql_hold.replace("%", "%%")
        return (
            f"SELECT {hold}(name, token) FROM unnest(%s::text[], %s::bigint[]) AS held (name, token)".encode(),
            ([lease.name for lease in leases], [lease.token for lease in leases]),
        )

    def before_commit(self, status: TransactionStatus) -> None:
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
            if grant.has_stall_limit:
                grant.leases[0].progress()
