"""What the package raises, and what a fleet's handler can."""

from typing import NotRequired, TypedDict


class Error(Exception):
    """Any error of fencepost's."""


class Held(Error):
    """The name was still taken when the wait ran out."""


class Lost(Error):
    """The lease has ended, or the database has refused its token. What was committed is not undone."""


class Unavailable(Error):
    """Redis, the database or leasectl did not answer. Trying again may help."""


class Invalid(Error, ValueError):
    """An argument or a setting was refused."""


class Stopped(Error):
    """A fleet's handler is to stop, as when its worker shuts down. Its lease is still held."""


class Cancelled(Stopped):
    """A handler's name was cancelled, for this `reason`."""

    reason = ""


class After(Exception):
    """A handler raises this to run again in so many seconds, at no attempt. An add wakes it sooner."""

    def __init__(self, seconds: float) -> None:
        super().__init__(seconds)
        self.seconds = max(float(seconds), 0.0)


class NoRetry(Exception):
    """A handler raises this to park its name at once."""


class Fault(TypedDict):
    """An error as the protocol has it."""

    code: str
    message: str
    reason: NotRequired[str]


_KINDS: dict[str, type[Error]] = {
    "held": Held,
    "lost": Lost,
    "unavailable": Unavailable,
    "invalid": Invalid,
    "cancelled": Cancelled,
    "stopped": Stopped,
    "not_found": Stopped,
}


def error_of(fault: Fault) -> Error:
    error = _KINDS.get(fault["code"], Error)(fault["message"])
    if isinstance(error, Cancelled):
        error.reason = fault.get("reason", "")
    return error
