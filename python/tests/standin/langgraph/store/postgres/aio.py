"""Stands in for the stock store. The task that batches its calls is LangGraph's own."""

import asyncio

from langgraph.store.base.batch import AsyncBatchedBaseStore


class AsyncPostgresStore(AsyncBatchedBaseStore):
    def __init__(self, pool):
        super().__init__()
        self.pool = pool

    async def setup(self):
        async with self.pool.connection() as conn:
            await conn.execute("CREATE TABLE IF NOT EXISTS store (prefix text, key text)")

    async def abatch(self, ops):
        async with self.pool.connection() as conn:
            return [await conn.execute("INSERT INTO store VALUES (%s, %s)", (op.namespace[0], op.key)) for op in ops]

    def batch(self, ops):
        return asyncio.run_coroutine_threadsafe(self.abatch(ops), self._loop).result()
