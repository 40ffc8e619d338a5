"""Prints what a hold adds to a request, and what 1,000 held leases take.

python -m checks.bench REQUESTS
"""

import asyncio
import contextlib
import os
import statistics
import subprocess
import sys
import time
import uuid

from langgraph.checkpoint.postgres.aio import AsyncPostgresSaver

import fencepost
from chat import builder
from fencepost.psycopg import AsyncFencedPool


def resident_mb(pid):
    return int(subprocess.run(["ps", "-o", "rss=", "-p", str(pid)], capture_output=True).stdout) / 1024


async def main(requests):
    url = os.environ["FENCEPOST_SQL_URL"]
    async with AsyncFencedPool(url, kwargs={"autocommit": True}, open=False) as pool:

        async def query(text):
            async with pool.connection() as conn:
                return await conn.execute(text)

        async def nothing(thread):
            pass

        async def write(thread):
            await query("INSERT INTO notes VALUES ('a')")

        async def turn(thread):
            await graph.ainvoke({"messages": ["a"]}, {"configurable": {"thread_id": thread}})

        graph = builder.compile(checkpointer=AsyncPostgresSaver(pool))
        await query("CREATE TABLE IF NOT EXISTS notes (note text)")
        async with fencepost.connect() as leases:
            for label, work in ("hold", nothing), ("hold+write", write), ("hold+turn", turn):
                times = {False: [], True: []}
                for i in range(2 * requests):
                    held, thread, began = i % 2 == 1, str(uuid.uuid4()), time.perf_counter()
                    async with leases.hold(thread) if held else contextlib.nullcontext():
                        await work(thread)
                    times[held].append(1000 * (time.perf_counter() - began))
                print(statistics.mean(times[False]), f"{label}-plain-ms")
                print(statistics.mean(times[True]) - statistics.mean(times[False]), f"{label}-more-ms")

            async def hold(name):
                async with leases.hold(name):
                    await write(name)
                    await all_held.wait()
                    await all_held.wait()

            serve, all_held = leases._link.child()._process.pid, asyncio.Barrier(1001)
            python_before = resident_mb(os.getpid())
            print(resident_mb(serve), "idle-serve-MB")
            async with asyncio.TaskGroup() as tasks:
                for i in range(1000):
                    tasks.create_task(hold(f"held/{i}"))
                await all_held.wait()
                await asyncio.sleep(11)  # through a renewal
                print(resident_mb(serve), "serve-MB")
                print(resident_mb(os.getpid()) - python_before, "more-python-MB")
                sessions = await query("SELECT FROM pg_stat_activity WHERE datname = current_database()")
                print(sessions.rowcount, "connections")
                await all_held.wait()


asyncio.run(main(int(sys.argv[1])))
