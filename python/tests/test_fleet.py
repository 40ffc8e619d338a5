import asyncio
import json
import queue
import subprocess
import threading

import pytest
from conftest import eventually, signal_serve

import fencepost


def entries(fleet):
    listed = subprocess.run(["leasectl", "fleet", "list", "--json", fleet], capture_output=True).stdout
    return {entry["name"]: entry for entry in map(json.loads, listed.splitlines()) if "name" in entry}


def states(fleet):
    return {name: (entry["state"], entry["attempts"]) for name, entry in entries(fleet).items()}


async def test_each_outcome(name):
    async def handler(lease):
        match lease.name:
            case "sleeps":
                raise fencepost.After(3600)
            case "returns a sleep":
                return fencepost.After(3600)
            case "fails":
                raise KeyError("why \ud800")
            case "awaits what was cancelled":
                raise asyncio.CancelledError
            case "stalls":
                await asyncio.Future()

    want = dict.fromkeys(["fails", "awaits what was cancelled", "stalls"], ("parked", 1))
    want |= dict.fromkeys(["sleeps", "returns a sleep"], ("sleeping", 0))
    async with asyncio.TaskGroup() as tasks, fencepost.connect() as leases:
        tasks.create_task(leases.work(name, handler, max_attempts=1, stall_limit=1))
        await leases.add(name, "ends", *want)
        await asyncio.to_thread(eventually, lambda: states(name) == want)
        assert await leases.add(name, "fails", after=5) == ["fails"]
        assert not await leases.cancel(name, "ends")
    assert entries(name)["fails"]["last_error"].startswith("KeyError: 'why")


async def test_a_stopped_handler_keeps_its_lease_and_finishes_nothing(name):
    async def handler(lease):
        events.put_nowait(lease.name)
        try:
            await asyncio.Future()
        except asyncio.CancelledError:
            with pytest.raises(fencepost.Stopped) as stop:
                lease.check()
            events.put_nowait(getattr(stop.value, "reason", "shut down"))

    events = asyncio.Queue()
    async with fencepost.connect() as leases:
        worker = asyncio.create_task(leases.work(name, handler))
        await leases.add(name, "a")
        assert await events.get() == "a" and await leases.cancel(name, "a", "why") and await events.get() == "why"
        await leases.add(name, "b")
        assert await events.get() == "b"
        worker.cancel()
        await asyncio.wait([worker])
        assert events.get_nowait() == "shut down" and states(name) == {"b": ("waiting", 0)}


async def test_a_run_that_ends_just_before_a_shutdown_is_finished(name):
    async def handler(lease):
        worker.cancel()

    async with fencepost.connect() as leases:
        for _ in range(20):
            await leases.add(name, "last")
            worker = asyncio.create_task(leases.work(name, handler))
            await asyncio.wait([worker])
            assert not await leases.cancel(name, "last")


async def test_a_worker_outlives_its_serve(name):
    async def handler(lease):
        runs.put_nowait(lease.token)
        await asyncio.Future()

    runs = asyncio.Queue()
    async with asyncio.TaskGroup() as tasks, fencepost.connect() as leases:
        tasks.create_task(leases.work(name, handler, ttl=1))
        await leases.add(name, name)
        first = await runs.get()
        signal_serve(leases)
        assert await runs.get() > first


def test_a_worker_of_threads(name):
    def handler(lease):
        if lease.name == "async":
            return asyncio.Future(loop=loop)
        if lease.name == "parks":
            raise fencepost.NoRetry("never")
        while lease.name == "runs on":
            running.put(lease.check())
            threading.Event().wait(0.01)

    running, loop = queue.Queue(), asyncio.new_event_loop()
    with fencepost.connect() as leases:
        with pytest.raises(fencepost.Invalid, match="Concurrency"):
            leases.work(name, handler, concurrency=-1)
        worker = threading.Thread(target=leases.work, args=(name, handler), kwargs={"max_attempts": 1})
        worker.start()
        leases.add(name, "ends", "async", "parks", "runs on")
        running.get(timeout=30)
        eventually(lambda: [state for state, _ in states(name).values()].count("parked") == 2)
    worker.join()
    loop.close()
    assert states(name) == {"async": ("parked", 1), "parks": ("parked", 1), "runs on": ("waiting", 0)}
