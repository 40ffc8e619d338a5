import asyncio

from . import LATEST, PENDING, SETUP, Statements, at, thread_of


class AsyncPostgresSaver(Statements):
    def __init__(self, pool):
        super().__init__()
        self.pool, self.lock = pool, asyncio.Lock()

    async def setup(self):
        async with self.pool.connection() as conn:
            await conn.execute(SETUP)

    async def aget_tuple(self, config):
        async with self.lock, self.pool.connection() as conn:
            if row := await (await conn.execute(LATEST, thread_of(config) * 2)).fetchone():
                pending = await conn.execute(PENDING, (*thread_of(config), row[0]))
                return self.found(config, row, await pending.fetchall())

    async def write(self, statements):
        async with self.lock, self.pool.connection() as conn, conn.pipeline():
            for statement in statements:
                await conn.execute(*statement)

    async def aput(self, config, checkpoint, metadata, new_versions):
        await self.write(self.for_checkpoint(config, checkpoint, metadata))
        return at(config, checkpoint["id"])

    async def aput_writes(self, config, writes, task_id, task_path=""):
        await self.write(self.for_writes(config, writes, task_id))
