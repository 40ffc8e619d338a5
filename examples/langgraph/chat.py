"""An ordinary LangGraph graph. Nothing in it knows about leases or fences."""

import asyncio
import operator
import os
from typing import Annotated, TypedDict

from langgraph.graph import START, StateGraph


class Chat(TypedDict):
    messages: Annotated[list[str], operator.add]


async def answer(state: Chat) -> Chat:
    await asyncio.sleep(float(os.environ.get("MODEL_SECONDS", 0)))  # stands in for a language model
    return {"messages": [f"re: {state['messages'][-1]}"]}


builder = StateGraph(Chat).add_node(answer).add_edge(START, "answer")
