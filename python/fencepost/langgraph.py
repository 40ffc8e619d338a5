"""What LangGraph's async long-term store needs to be fenced."""

from collections.abc import Iterable

from langgraph.store.base import BaseStore, Op, Result

__all__ = ["FencedStore"]


class FencedStore(BaseStore):
    """Wraps a store that has a fenced pool, so that each call runs under its caller's leases.

    AsyncPostgresStore would queue the call for a task of its own, which has none of them.
    """

    def __init__(self, store: BaseStore) -> None:
        self._store = store
        self.supports_ttl, self.ttl_config = store.supports_ttl, store.ttl_config

    def batch(self, ops: Iterable[Op]) -> list[Result]:
        return self._store.batch(ops)

    async def abatch(self, ops: Iterable[Op]) -> list[Result]:
        return await self._store.abatch(ops)
