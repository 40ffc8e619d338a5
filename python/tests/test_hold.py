import asyncio
import json
import os
import signal
import subprocess
import sys
import time
import uuid

import pytest
from conftest import eventually, flush_redis, is_free, signal_serve

import fencepost


async def test_holders_take_turns(name):
    async def turn():
        async with leases.hold(name) as lease:
            seen = len(tokens)
            await asyncio.sleep(0.001)
            tokens[seen:] = [lease.token]

    tokens = []
    async with fencepost.connect() as leases:
        await asyncio.gather(*(turn() for _ in range(50)))
    assert len(tokens) == 50 and tokens == sorted(set(tokens))


def test_kinds(other, name):
    with other.hold(name, permits=2) as first, other.hold(name, permits=2) as second:
        assert (first.slot, second.slot, second.limit) == (0, 1, 2)
    with other.hold(name, shared=True), other.hold(name, shared=True):
        assert not is_free(other, name)
    with pytest.raises(KeyError), other.hold_all([name, "b"]) as leases:
        assert leases[name].name == name and not is_free(other, "b")
        raise KeyError
    with other.hold(name, wait=0, min_hold=60) as lease:
        pass
    assert not is_free(other, name)
    with pytest.raises(fencepost.Lost, match="has ended"):
        lease.check()


@pytest.mark.parametrize(
    "terms",
    [{"name": bad} for bad in ("", None, 42, uuid.uuid4(), b"a", "\ud800", "a" * 2000, "a" * (17 << 20))]
    + [{"name": "a", "wait": float("nan")}, {"name": "a", "ttl": 0}, {"name": "a", "wiat": 1}],
    ids=lambda terms: ascii(terms)[:30],
)
def test_bad_input_harms_no_lease(other, name, terms):
    with other.hold(name), pytest.raises(fencepost.Invalid), other.hold(**terms):
        pass


async def test_a_holder_does_not_wait_for_itself(name):
    async def next_turn():
        async with leases.hold(name):
            pass

    async with fencepost.connect() as leases:
        async with leases.hold(name), asyncio.timeout(5):
            with pytest.raises(fencepost.Invalid, match="for itself"):
                await next_turn()
            queued = asyncio.create_task(next_turn())  # another task may wait
            await asyncio.sleep(0.01)
        await queued


async def test_a_cancelled_wait_leaves_nothing(other, name):
    async with fencepost.connect() as leases:
        for delay in range(40):  # before, during and after the grant
            with pytest.raises(TimeoutError):
                async with asyncio.timeout(delay / 10_000), leases.hold(name):
                    await asyncio.Future()
        with other.hold(name, wait=5):
            pass


async def test_a_loss_cancels_the_task(name):
    async with fencepost.connect() as leases:
        with pytest.raises(fencepost.Lost, match="revoked"):
            async with leases.hold(name, ttl=2) as lease, leases.hold("inner"):
                subprocess.run(["leasectl", "revoke", name, "--token", str(lease.token)], check=True)
                await asyncio.Future()
        assert not asyncio.current_task().cancelling()


async def test_a_streams_hold_ends_with_its_generator(other, name):
    async def stream():
        async with leases.hold(name):
            yield

    async with fencepost.connect() as leases:
        await anext(abandoned := stream())
        await asyncio.create_task(abandoned.aclose())  # in another context, as the loop does it
        with other.hold(name, wait=5):
            pass


async def test_a_stream_whose_reader_is_cancelled_is_released(name):
    async def stream():
        async with leases.hold(name):
            yield

    async def read(chunks):
        async for _ in chunks:
            asyncio.current_task().cancel()
            await asyncio.Future()

    async with fencepost.connect() as leases:
        await asyncio.wait([asyncio.create_task(read(stream()))])
        async with leases.hold(name, wait=10):
            pass


async def test_a_loss_that_the_block_swallows_is_still_raised(name):
    async with fencepost.connect() as leases:
        with pytest.raises(fencepost.Lost, match="stalled"):
            async with leases.hold(name, stall_limit=0.5):
                with pytest.raises(asyncio.CancelledError):
                    await asyncio.Future()


def test_a_loss_that_only_the_release_shows(other, name):
    with pytest.raises(fencepost.Lost), other.hold(name):
        flush_redis()


async def test_a_blocked_event_loop_keeps_its_lease(other, name):
    async with fencepost.connect() as leases, leases.hold(name, ttl=1.5):
        time.sleep(3)
        assert not is_free(other, name)


async def test_a_killed_serve_loses_every_lease_and_is_replaced(other, name):
    async def hold(name):
        async with leases.hold(name, ttl=3600):
            await held.wait()
            await asyncio.Future()

    held = asyncio.Barrier(4)
    async with fencepost.connect() as leases:
        holders = [asyncio.create_task(hold(f"{name}{i}")) for i in range(3)]
        await held.wait()
        signal_serve(leases)
        for error in await asyncio.gather(*holders, return_exceptions=True):
            assert isinstance(error, fencepost.Lost) and "leasectl serve was killed by signal 9" in str(error)
        assert is_free(leases, name) and not is_free(other, f"{name}0")


async def test_a_frozen_serve_cannot_keep_a_holder_going(other, name, monkeypatch):
    monkeypatch.setattr("fencepost._child.MAX_UNANSWERED", 5)
    async with fencepost.connect() as leases:
        with pytest.raises(fencepost.Lost, match="not renewed in time"):
            async with leases.hold(name, ttl=1):
                signal_serve(leases, signal.SIGSTOP)
                await asyncio.Future()
        with pytest.raises(fencepost.Unavailable, match="did not answer"):
            is_free(leases, name)
        assert is_free(leases, name)


def server(program, name):
    """Starts a process that runs the program inside a hold, and returns once it has printed a line."""
    source = "import os, signal, sys, fencepost\nwith fencepost.connect() as leases:\n"
    source += f"  with leases.hold(sys.argv[1], ttl=2) as lease:\n    {program}"
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    process = subprocess.Popen([sys.executable, "-c", source, name], text=True, **pipes)
    assert process.stdout.readline(), process.stderr.read()
    return process


def test_a_frozen_process_loses_its_lease(other, name):
    with server("print(flush=True); input(); lease.check(); print('went on')", name) as frozen:
        frozen.send_signal(signal.SIGSTOP)
        try:
            with other.hold(name, wait=30):
                pass
        finally:
            frozen.send_signal(signal.SIGCONT)
        printed, errors = frozen.communicate("\n")
    assert "Lost: " in errors and not printed


def test_signals_leave_time_to_drain(other, name):
    with fencepost.connect() as leases, leases.hold(name):
        for number in signal.SIGINT, signal.SIGTERM, signal.SIGHUP:
            signal_serve(leases, number)
        assert not is_free(leases, name)
    assert is_free(other, name)


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_forked_worker_has_leases_of_its_own(other, name):
    with fencepost.connect() as leases, leases.hold(name) as lease:
        if not (pid := os.fork()):
            try:
                with pytest.raises(fencepost.Lost, match="forked"):
                    lease.check()
                assert not is_free(leases, name) and is_free(leases, name + "2")
                os._exit(0)
            finally:
                os._exit(1)
        assert os.waitpid(pid, 0)[1] == 0
        assert not is_free(other, name)


def test_a_forked_worker_does_not_keep_a_dead_parents_serve(other, name):
    program = "os.fork() or print(flush=True); input()"
    with server(program, name) as parent:
        serve = int(subprocess.check_output(["pgrep", "-x", "-P", str(parent.pid), "leasectl"]))
        parent.kill()
        state = ["ps", "-o", "stat=", "-p", str(serve)]
        eventually(lambda: subprocess.run(state, capture_output=True).stdout[:1] in (b"", b"Z"))
        shown = subprocess.run(["leasectl", "show", "--json", name], capture_output=True, check=True)
        assert json.loads(shown.stdout)["owner"].endswith(f":{parent.pid}")  # and so it was not released


@pytest.mark.parametrize(
    ("script", "says"),
    [
        (None, "cannot run .*go install"),
        ("exit 2", "too old"),
        (
            """echo '{"event": "hello", "protocol": 2, "version": "v9"}'; cat >/dev/null""",
            "v9 speaks protocol version 2",
        ),
        ("echo Usage; exec cat", "cannot understand"),
        ("FENCEPOST_LEASE_TTL=1ms exec leasectl serve", "50ms to 24h"),
    ],
)
def test_says_what_is_wrong_with_leasectl(tmp_path, script, says):
    program = tmp_path / "leasectl"
    if script:
        program.write_text(f"#!/bin/sh\n{script}\n")
        program.chmod(0o700)
    with pytest.raises(fencepost.Error, match=says), fencepost.connect(leasectl=program):
        pass
