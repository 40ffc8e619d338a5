"""Prints what a hold adds to a request, and what 1,000 held leases take.

bench.py REQUESTS
"""

import asyncio
import contextlib
import os
import statistics
import subprocess
import sys
import time

import fencepost
from fencepost.psycopg import AsyncFencedPool


def resident_mb(pid):
    return int(subprocess.run(["ps", "-o", "rss=", "-p", str(pid)], capture_output=True).stdout) / 1024


async def main(requests):
    url = os.environ["FENCEPOST_SQL_URL"]
    async with AsyncFencedPool(url, kwargs={"autocommit": True}, open=False) as pool:

        async def query(text):
            async with pool.connection() as conn:
                return await conn.execute(text)

        async def nothing():
            pass

        await query("CREATE TABLE IF NOT EXISTS notes (note text)")
        python_before = resident_mb(os.getpid())
        async with fencepost.connect() as leases:
            for label, work in ("hold", nothing), ("hold+write", lambda: query("INSERT INTO notes VALUES ('a')")):
                times = {False: [], True: []}
                for i in range(2 * requests):
                    held, began = i % 2 == 1, time.perf_counter()
                    async with leases.hold(f"thread/{i % 200}") if held else contextlib.nullcontext():
                        await work()
                    times[held].append(1000 * (time.perf_counter() - began))
                for kind, average in ("median", statistics.median), ("mean", statistics.mean):
                    print(average(times[True]) - average(times[False]), f"{label}-{kind}-ms")

            async def hold(name):
                async with leases.hold(name):
                    await query("INSERT INTO notes VALUES ('a')")
                    await all_held.wait()
                    await all_held.wait()

            serve, all_held = leases._link.child()._process.pid, asyncio.Barrier(1001)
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
