import asyncio
import contextlib
import operator
import os
import subprocess
from typing import Annotated

import psycopg
import pytest
from conftest import flush_redis
from langgraph.checkpoint.postgres import PostgresSaver
from langgraph.checkpoint.postgres.aio import AsyncPostgresSaver
from langgraph.graph import START, StateGraph
from langgraph.store.postgres.aio import AsyncPostgresStore

import fencepost
from fencepost.langgraph import FencedStore
from fencepost.psycopg import AsyncFencedPool, FencedPool

NOTE = "INSERT INTO notes VALUES (%s, %s)"
OPTIONS = {"kwargs": {"autocommit": True}, "min_size": 2, "open": False}


@pytest.fixture(params=["DATABASE_URL", "POOLER_URL"])
def url(request):
    return os.environ[request.param]


@pytest.fixture
def notes(db, name):
    return lambda: sorted(note for (note,) in db.execute("SELECT note FROM notes WHERE name = %s", [name]))


@contextlib.asynccontextmanager
async def server(url=None):
    url = url or os.environ["DATABASE_URL"]
    async with AsyncFencedPool(url, **OPTIONS) as pool, fencepost.connect(sql=url) as leases:
        yield leases, pool


async def write(pool, name, note):
    async with pool.connection() as conn:
        await conn.execute(NOTE, (name, note))


async def test_a_stale_holder_is_refused(url, name, notes, overtake):
    async with server(url) as (leases, pool):
        with pytest.raises(fencepost.Lost, match="below the fence"):
            async with leases.hold(name):
                for _ in range(10):  # enough for psycopg to prepare it
                    await asyncio.gather(write(pool, name, "held"), write(pool, name, "held"))
                overtake(name)
                with contextlib.suppress(fencepost.Lost):
                    await write(pool, name, "stale")
                await asyncio.Future()
        await write(pool, name, "no lease")  # on a connection that has no token left
    assert notes() == ["held"] * 20 + ["no lease"]


@pytest.mark.parametrize("autocommit", [True, False])
def test_a_stale_thread_is_refused(url, other, name, notes, overtake, autocommit):
    pool = FencedPool(url, **{**OPTIONS, "kwargs": {"autocommit": autocommit}})
    with pool, pytest.raises(fencepost.Lost, match="below the fence"), other.hold_all([name + "2", name]):
        for note in "held", "stale":
            with pool.connection() as conn:
                conn.execute(NOTE, (name, note))
            overtake(name)
    assert notes() == ["held"]


def test_the_fence_is_checked_at_the_commit(url, other, db, name, notes):
    with (
        FencedPool(url, **OPTIONS) as pool,
        pytest.raises(fencepost.Lost, match="below the fence"),
        other.hold(name),
        pool.connection() as conn,
    ):
        conn.execute(NOTE, (name, "stale"))
        db.execute("UPDATE fencepost_checkpoints SET fence = fence + 1 WHERE name = %s", [name.encode()])
    assert notes() == []


def test_what_the_fence_has_accepted_is_no_loss(url, other, name, notes):
    with FencedPool(url, **OPTIONS) as pool, other.hold(name):
        with pool.connection() as conn:
            conn.execute(NOTE, (name, "held"))
        flush_redis()
    assert notes() == ["held"]


async def test_loans_nest_and_hold_up_no_other_name(url, name, notes):
    async def neighbour():
        async with leases.hold(name + "2"):
            await write(pool, name, "neighbour")

    async with server(url) as (leases, pool), leases.hold(name), leases.hold("llm", permits=5):
        async with pool.connection() as conn:
            await conn.execute("INSERT INTO protected VALUES (%s)", [name])
            await write(pool, name, "nested")
            await neighbour()
    assert notes() == ["neighbour", "nested"]


async def test_a_task_that_outlives_its_hold_may_only_read(name, notes):
    async def late():
        await ended.wait()
        async with pool.connection() as conn:
            await conn.execute("SELECT FROM notes")
        with pytest.raises(fencepost.Lost, match="may only read"):
            await write(pool, name, "late")
        async with leases.hold(name):
            await write(pool, name, "under its own")
        with pytest.raises(fencepost.Lost, match="may only read"):
            await write(pool, name, "late again")

    ended = asyncio.Event()
    async with server() as (leases, pool), leases.hold(name + "outer"):
        async with leases.hold(name):
            task = asyncio.create_task(late())
        ended.set()
        await task
    assert notes() == ["under its own"]


async def test_a_stale_task_gains_nothing_by_another_lease(name, notes, overtake):
    async def with_a_permit():
        await ended.wait()
        async with leases.hold(name + "llm", permits=5):
            await write(pool, name, "permit")

    async def nested():
        async with leases.hold(name + "2"):
            inside.set()
            await ended.wait()
            await write(pool, name, "nested")

    inside, ended = asyncio.Event(), asyncio.Event()
    async with server() as (leases, pool):
        with pytest.raises(fencepost.Lost):
            async with leases.hold(name):
                tasks = asyncio.gather(with_a_permit(), nested(), return_exceptions=True)
                await inside.wait()
                overtake(name)
                await write(pool, name, "refused")
        ended.set()
        errors = await tasks
    assert notes() == [] and all(isinstance(error, fencepost.Lost) for error in errors)


def test_the_end_of_one_hold_unfences_no_other(other, name, notes, overtake):
    def stream():
        with other.hold(name + "2"):
            yield

    next(earlier := stream())
    with FencedPool(os.environ["DATABASE_URL"], **OPTIONS) as pool:
        with pytest.raises(fencepost.Lost), other.hold(name):
            earlier.close()
            overtake(name)
            with pool.connection() as conn:
                conn.execute(NOTE, (name, "stale"))
        with pool.connection() as conn:
            conn.execute(NOTE, (name, "no lease"))
    assert notes() == ["no lease"]


async def test_a_connection_from_before_the_hold_is_refused_inside_it(other, name, notes):
    async with server() as (leases, pool), pool.connection() as conn:
        with pytest.raises(fencepost.Invalid, match="borrowed before"):
            async with leases.hold(name):
                await conn.execute(NOTE, (name, "unfenced"))
        await conn.execute(NOTE, (name, "no lease"))
    with FencedPool(os.environ["DATABASE_URL"], **OPTIONS) as pool, other.hold(name + "2"), pool.connection() as conn:
        with pytest.raises(fencepost.Invalid, match="borrowed before"), other.hold(name):
            conn.execute(NOTE, (name, "under the outer one only"))
    assert notes() == ["no lease"]


async def test_cancelled_loans_spoil_no_connection(url, name, notes):
    async with server(url) as (leases, pool), leases.hold(name):
        for steps in range(30):
            loan = asyncio.create_task(write(pool, name + "2", "cancelled"))
            for _ in range(steps):
                await asyncio.sleep(0)
            loan.cancel()
            await asyncio.wait([loan])
            await write(pool, name, "held")
    assert notes() == ["held"] * 30


@pytest.mark.parametrize("autocommit", [True, False])
def test_a_loan_keeps_its_connections_settings(other, name, autocommit):
    def configure(conn):
        conn.isolation_level, conn.deferrable = psycopg.IsolationLevel.REPEATABLE_READ, True

    options = {**OPTIONS, "kwargs": {"autocommit": autocommit}, "configure": configure}
    with FencedPool(os.environ["DATABASE_URL"], **options) as pool, other.hold(name + "\\'{,}\n"):
        with pool.connection() as conn:
            assert conn.execute("SHOW transaction_isolation").fetchone() == ("repeatable read",)
            assert conn.execute("SHOW transaction_deferrable").fetchone() == ("on",)


def test_a_fence_adds_two_round_trips(other, name, tmp_path):
    kwargs = {"autocommit": True, "prepare_threshold": 0, "row_factory": psycopg.rows.dict_row}  # as LangGraph advises
    with FencedPool(os.environ["DATABASE_URL"], kwargs=kwargs, min_size=1, open=False) as pool:
        with open(tmp_path / "trace", "w") as trace:
            with pool.connection() as conn:
                conn.pgconn.trace(trace.fileno())
            with other.hold(name), pool.connection():
                pass
            conn.pgconn.untrace()
    assert (tmp_path / "trace").read_text().count("ReadyForQuery") == 2


async def test_no_way_past_the_fence_is_silent(name, notes):
    def in_thread():
        with threads_pool.connection() as conn:
            conn.execute("INSERT INTO protected VALUES (%s)", [name])

    with FencedPool(os.environ["DATABASE_URL"], **OPTIONS) as threads_pool:
        async with server() as (leases, pool), leases.hold(name):
            with pytest.raises(fencepost.Invalid, match="getconn"):
                await pool.getconn()
            with pytest.raises(fencepost.Invalid, match="getconn"):
                threads_pool.getconn()
            await asyncio.to_thread(in_thread)
            with pytest.raises(psycopg.Error, match="has no token"):  # this thread has no context
                await asyncio.get_running_loop().run_in_executor(None, in_thread)
            with pytest.raises(psycopg.ProgrammingError, match="commit"):
                async with pool.connection() as conn:
                    await conn.commit()
            with pytest.raises(fencepost.Error, match="has failed"):
                async with pool.connection() as conn:
                    await conn.execute(NOTE, (name, "rolled back"))
                    with contextlib.suppress(psycopg.Error):
                        await conn.execute("SELECT 1/0")
    assert notes() == []


def test_a_pool_needs_serve_to_know_its_database(name, monkeypatch):
    monkeypatch.delenv("FENCEPOST_SQL_URL")
    with FencedPool(os.environ["DATABASE_URL"], **OPTIONS) as pool, fencepost.connect() as leases, leases.hold(name):
        with pytest.raises(fencepost.Invalid, match="FENCEPOST_SQL_URL"), pool.connection():
            pass


def test_another_prefix(name, notes):
    prefix = "My App: 100%"
    with pytest.raises(fencepost.Error, match="leasectl sql migrate"), fencepost.connect(prefix=prefix):
        pass
    subprocess.run(["leasectl", "sql", "migrate", "--prefix", prefix], check=True)
    with FencedPool(os.environ["DATABASE_URL"], **OPTIONS) as pool, fencepost.connect(prefix=prefix) as leases:
        with leases.hold(name), pool.connection() as conn:
            conn.execute(NOTE, (name, "held"))
    assert notes() == ["held"]


def chain(saver, *nodes):
    builder = StateGraph(Annotated[list, operator.add])
    builder.add_sequence([(f"node {i}", node) for i, node in enumerate(nodes)])
    return builder.add_edge(START, "node 0").compile(checkpointer=saver)


async def test_a_refused_graph_runs_no_further(url, name, overtake):
    async def stale(state):
        await asyncio.sleep(0.2)  # for the saves before it, which the successor would wait for
        await asyncio.to_thread(overtake, name)
        return ["stale"]

    async def slow(state):
        await asyncio.Future()

    config = {"configurable": {"thread_id": name}}
    async with server(url) as (leases, pool):
        saver = AsyncPostgresSaver(pool)
        await saver.setup()  # outside a hold, and so outside a transaction
        graph = chain(saver, lambda state: ["held"], stale, slow)
        with pytest.raises(fencepost.Lost, match="below the fence"):
            async with leases.hold(name):
                await graph.ainvoke(["input"], config)
        assert "stale" not in (await graph.aget_state(config)).values


def test_a_graphs_background_threads_are_fenced(url, other, name, overtake):
    config = {"configurable": {"thread_id": name}}
    with FencedPool(url, **OPTIONS) as pool:
        graph = chain(PostgresSaver(pool), lambda state: ["held"], lambda state: overtake(name) or ["stale"])
        with pytest.raises(fencepost.Lost, match="below the fence"), other.hold(name):
            graph.invoke(["input"], config, durability="sync")
        assert graph.get_state(config).values == ["input", "held"]


async def test_the_long_term_store_needs_its_wrapper(url, db, name, overtake):
    async with server(url) as (leases, pool):
        bare = AsyncPostgresStore(pool)
        await bare.setup()
        store, space = FencedStore(bare), (name,)
        for stale_put in store.aput, lambda *put: asyncio.to_thread(store.put, *put):
            with pytest.raises(fencepost.Lost, match="below the fence"):
                async with leases.hold(name):
                    await store.aput(space, "held", {})
                    overtake(name)
                    with pytest.raises(fencepost.Invalid, match="FencedStore"):
                        await bare.aput(space, "bare", {})
                    await stale_put(space, "stale", {})
    assert {key for (key,) in db.execute("SELECT key FROM store WHERE prefix = %s", [name])} == {"held"}


async def test_a_commit_resets_a_configured_stall_limit(name, notes, monkeypatch):
    monkeypatch.setenv("FENCEPOST_LEASE_STALL_LIMIT", "2s")
    async with server() as (leases, pool):
        with pytest.raises(fencepost.Lost, match="stalled"):
            async with leases.hold(name):
                for _ in range(30):
                    await write(pool, name, "moving")
                    await asyncio.sleep(0.1)
                await asyncio.Future()
    assert notes() == ["moving"] * 30
