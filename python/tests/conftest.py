"""These tests need servers of their own, which TestPythonPackage in examples/langgraph starts."""

import asyncio
import inspect
import os
import signal
import socket
import subprocess
import time
import uuid
from urllib.parse import urlsplit

import psycopg
import pytest

import fencepost

if "POOLER_URL" not in os.environ:  # they empty the Redis that they are given
    pytest.exit("run: FENCEPOST_TEST_LANGGRAPH=1 go test ./examples/langgraph -run Python", 2)

PATIENCE = 60


@pytest.hookimpl(tryfirst=True)
def pytest_pyfunc_call(pyfuncitem):
    test = pyfuncitem.obj
    if inspect.iscoroutinefunction(test):
        arguments = {name: pyfuncitem.funcargs[name] for name in inspect.signature(test).parameters}
        asyncio.run(asyncio.wait_for(test(**arguments), PATIENCE))
        return True


@pytest.fixture
def name():
    return f"é'%s\"/{uuid.uuid4()}"


@pytest.fixture(scope="session")
def other():
    """Another server."""
    with fencepost.connect() as leases:
        yield leases


@pytest.fixture(scope="session")
def db():
    with psycopg.connect(os.environ["DATABASE_URL"], autocommit=True) as conn:
        conn.execute("CREATE TABLE notes (name text, note text); CREATE TABLE protected (LIKE notes)")
        subprocess.run(["leasectl", "sql", "protect", "protected", "--column", "name"], check=True)
        yield conn


@pytest.fixture
def overtake(other):
    """Gives a name to another server, and tells its holder nothing."""

    def overtake(name):
        flush_redis()
        with other.hold(name, wait=0):
            pass

    return overtake


def flush_redis():
    address = urlsplit(os.environ["FENCEPOST_REDIS_URL"])
    with socket.create_connection((address.hostname, address.port)) as redis:
        redis.sendall(b"FLUSHALL\r\n")
        assert redis.recv(100) == b"+OK\r\n"


def is_free(leases, name):
    try:
        with leases.hold(name, wait=0):
            return True
    except fencepost.Held:
        return False


def signal_serve(leases, number=signal.SIGKILL):
    leases._link.child()._process.send_signal(number)


def eventually(condition):
    deadline = time.monotonic() + PATIENCE
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)
