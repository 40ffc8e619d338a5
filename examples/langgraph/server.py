"""A LangGraph server of which any number can run. docs/langgraph.md sets it up.

uvicorn server:app
curl -d hello localhost:8000/threads/42
"""

import asyncio
import logging
import os
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.postgres.aio import AsyncPostgresSaver
from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import JSONResponse
from starlette.routing import Route

import fencepost
from chat import builder
from fencepost.psycopg import AsyncFencedPool


@asynccontextmanager
async def lifespan(app: Starlette) -> AsyncIterator[None]:
    async with (
        AsyncFencedPool(os.environ["FENCEPOST_SQL_URL"], kwargs={"autocommit": True}, open=False) as pool,
        asyncio.TaskGroup() as tasks,
        fencepost.connect() as leases,
    ):
        app.state.leases, app.state.graph = leases, builder.compile(checkpointer=AsyncPostgresSaver(pool))
        tasks.create_task(leases.work("threads", resume))
        yield


def config(thread: str) -> RunnableConfig:
    return {"configurable": {"thread_id": thread}}


async def resume(lease: fencepost.Lease) -> None:
    """Finishes a turn that was cut short, if there is one."""
    saved = await app.state.graph.aget_state(config(lease.name))
    if saved.tasks and not saved.interrupts:
        await app.state.graph.ainvoke(None, config(lease.name))


async def turn(request: Request) -> JSONResponse:
    thread, text = request.path_params["thread"], (await request.body()).decode()
    if len(thread) > 256 or not thread.isprintable():
        return JSONResponse("a thread's id is at most 256 printable characters", 400)
    leases: fencepost.AsyncLeases = app.state.leases
    try:
        async with leases.hold(thread, wait=5) as lease:
            await leases.add("threads", thread)  # if this server dies now, another resumes the thread
            await resume(lease)
            state = await app.state.graph.ainvoke({"messages": [text]}, config(thread))
    except fencepost.Held:
        return JSONResponse("the thread is busy", 409)
    except (fencepost.Lost, fencepost.Unavailable) as error:
        logging.getLogger(__name__).warning("%s", error)  # it names hosts, so the caller does not get it
        return JSONResponse("the turn was cut short", 503)
    return JSONResponse(state["messages"][-1])


async def history(request: Request) -> JSONResponse:
    saved = await app.state.graph.aget_state(config(request.path_params["thread"]))  # a read needs no lease
    return JSONResponse(saved.values.get("messages", []))


routes = [Route("/threads/{thread}", turn, methods=["POST"]), Route("/threads/{thread}", history)]
app = Starlette(routes=routes, lifespan=lifespan)
