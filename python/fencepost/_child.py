"""One `leasectl serve`, and the lines to and from it. docs/serve.md is the protocol.

Three threads look after it, so that it is answered while an event loop is blocked,
and so that no caller ever waits on a pipe: a reader, a writer and a watchdog.
"""

import contextlib
import itertools
import json
import logging
import math
import os
import queue
import subprocess
import threading
import time
import weakref
from collections.abc import Mapping, Sequence
from concurrent.futures import Future
from typing import TypedDict, TypeVar

from ._errors import Error, Fault, Invalid, Unavailable, error_of

PROTOCOL = 1
MAX_LINE = 16 << 20
# The child is killed once it has left this many pings in a row unanswered, a second apart.
# Pings are counted, and not seconds, since this process can be frozen too.
MAX_UNANSWERED = 15

log = logging.getLogger("fencepost")
T = TypeVar("T")


class Granted(TypedDict):
    name: str
    token: int
    slot: int
    limit: int
    fenced: bool


class Message(TypedDict, total=False):
    event: str
    id: int
    worker: int
    leases: list[Granted]
    until: float
    parked: list[str]
    error: Fault
    protocol: int
    version: str
    sql_hold: str


def promise() -> "Future[T]":
    """Returns a future that a waiter cannot cancel."""
    future: Future[T] = Future()
    future.set_running_or_notify_cancel()
    return future


class Call:
    """An open request, or a fleet's run. Its methods must not wait."""

    until = math.inf  # when expire is due, on time.monotonic

    def __init__(self, child: "Child") -> None:
        self.child = child
        self.id = 0
        self.done: Future[Message] = promise()

    def hear(self, message: Message) -> None:
        """Takes each message for the call, one at a time."""
        if message["event"] == "done":
            self.done.set_result(message)

    def expire(self) -> None:
        """Runs on the watchdog's thread."""


class Child:
    def __init__(self, command: Sequence[str], variables: Mapping[str, str]) -> None:
        try:
            # In a session of its own, it does not get the terminal's Ctrl-C.
            self._process = subprocess.Popen(
                command,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                env={**os.environ, **variables},
                start_new_session=True,
            )
        except OSError as error:
            advice = "install it with `go install ./cmd/leasectl` in fencepost's clone, and put it on PATH"
            raise Error(f"cannot run {command[0]}: {error.strerror}: {advice}") from error
        assert self._process.stdin and self._process.stdout
        self._stdin, self._stdout = self._process.stdin, self._process.stdout
        self.ready: Future[None] = promise()  # also once it has failed
        self.gone: Future[None] = promise()
        self.failure: Error | None = None  # why it serves no more
        self.served = False
        self.sql_hold = ""
        self._lines: queue.SimpleQueue[bytes] = queue.SimpleQueue()
        self._ids = itertools.count(1)
        self._unanswered = 0
        self._changed = threading.Condition()  # guards the fields below and failure, and is held for each Call.hear
        self._calls: dict[int, Call] = {}
        self._next_look = math.inf
        _children.add(self)
        for job in (self._read, self._write, self._watch):
            threading.Thread(target=job, name=f"fencepost{job.__name__}", daemon=True).start()

    def request(self, call: Call, op: str, fields: Mapping[str, object]) -> None:
        call.id = next(self._ids)
        line = _encode({"op": op, "id": call.id, **fields})
        self.enter(call)
        self._lines.put(line)

    def enter(self, call: Call) -> None:
        with self._changed:
            self.check()
            self._calls[call.id] = call

    def check(self) -> None:
        if self.failure:
            raise type(self.failure)(*self.failure.args)

    def send(self, op: str, **fields: object) -> None:
        if not self.failure:
            self._lines.put(_encode({"op": op, **fields}))

    def calls(self) -> list[Call]:
        with self._changed:
            return list(self._calls.values())

    def look_by(self, when: float) -> None:
        with self._changed:
            if when < self._next_look:
                self._changed.notify()

    def close(self) -> None:
        """Ends the child's input, once every lease here is known to be lost."""
        self._fail(Error("the connection to leasectl serve was closed"))

    def _fail(self, failure: Error) -> None:
        with self._changed:
            if self.failure:
                return
            self.failure, calls, self._calls = failure, self._calls, {}
            for call in calls.values():
                call.hear({"event": "done", "error": {"code": "unavailable", "message": str(failure)}})
            if not self.ready.done():
                self.ready.set_result(None)
            self._changed.notify()
        self._lines.put(b"")

    def _read(self) -> None:
        try:
            for line in self._stdout:
                self._unanswered = 0
                with self._changed:
                    if line.endswith(b"\n") and not self.failure:
                        self._take(json.loads(line))
        except Exception as error:
            self._fail(Error(f"cannot understand {self._process.args!r}: {error!r}"))
            self._process.kill()
        self._stdout.close()
        status = self._process.wait()
        how = f"was killed by signal {-status}" if status < 0 else f"exited with status {status}"
        if status > 0 and not self.ready.done():
            self._fail(Error(f"leasectl {how} before it spoke: it may be too old to have `serve`"))
        self._fail(Unavailable(f"leasectl serve {how}"))
        self.gone.set_result(None)

    def _take(self, message: Message) -> None:
        match message["event"]:
            case "hello" if message["protocol"] != PROTOCOL:
                speaks = f"leasectl {message.get('version')} speaks protocol version {message['protocol']}"
                self._fail(Error(f"{speaks}, and this package version {PROTOCOL}: install both from one commit"))
            case "hello" if "error" in message:
                self._fail(error_of(message["error"]))
            case "hello":
                self.served, self.sql_hold = True, message.get("sql_hold", "")
                self.ready.set_result(None)
            case "ping":
                self.send("pong")
            case "error":
                log.error("leasectl serve refused a line: %s", message["error"]["message"])
            case event:
                key = message.get("worker") or message.get("id", 0)
                if call := self._calls.pop(key, None) if event == "done" else self._calls.get(key):
                    call.hear(message)

    def _write(self) -> None:
        # Nothing is buffered in the file, or a forked process would write it again.
        with contextlib.suppress(OSError), self._stdin:
            while line := self._lines.get():
                while line:
                    line = line[os.write(self._stdin.fileno(), line) :]

    def _watch(self) -> None:
        """Ends leases on time, and then the child, should that be frozen."""
        ping_at = time.monotonic() + 1
        while not self.failure:
            now = time.monotonic()
            for call in self.calls():
                if call.until <= now:
                    call.expire()
            if now >= ping_at:
                ping_at = now + 1
                if self._unanswered >= (MAX_UNANSWERED if self.served else 4 * MAX_UNANSWERED):
                    self._fail(Unavailable(f"leasectl serve did not answer for {self._unanswered} s, and was killed"))
                    self._process.kill()
                self._unanswered += 1
                self.send("ping")
            with self._changed:
                self._next_look = min([ping_at, *(call.until for call in self._calls.values())])
                if not self.failure:
                    self._changed.wait(self._next_look - time.monotonic())
        try:
            self.gone.result(MAX_UNANSWERED)
        except TimeoutError:
            self._process.kill()

    def _disown(self) -> None:
        """Runs in a forked process, which has none of the threads, and must not keep the pipes open."""
        self.failure = Error("this process was forked from the one that held the lease")
        self._changed, self._calls = threading.Condition(), {}
        self.gone = promise()
        self.gone.set_result(None)
        with open(os.devnull, "r+b") as null:
            for pipe in (self._stdin, self._stdout):
                if not pipe.closed:  # closing it would wait for a thread that is not there
                    os.dup2(null.fileno(), pipe.fileno(), inheritable=False)


def _encode(fields: Mapping[str, object]) -> bytes:
    given = {key: value for key, value in fields.items() if value is not None}
    try:
        line = json.dumps({**given, "now": time.monotonic()}, ensure_ascii=False, allow_nan=False).encode() + b"\n"
    except (TypeError, ValueError) as error:
        raise Invalid(f"{fields['op']} takes names that are text, and finite numbers: {error}") from error
    if len(line) > MAX_LINE:
        raise Invalid(f"{fields['op']} was given {len(line)} bytes, and the limit is {MAX_LINE}")
    return line


_children: weakref.WeakSet[Child] = weakref.WeakSet()


def _after_fork() -> None:
    for child in _children:
        child._disown()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
