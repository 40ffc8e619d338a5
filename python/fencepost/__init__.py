"""Leases and fleets for a Python server.

    async with fencepost.connect() as leases:  # or plain `with`
        async with leases.hold("thread/42", wait=5) as lease:
            ...

A child process, `leasectl serve`, does all that concerns Redis. To fence what is
written to PostgreSQL under a lease, use a pool from `fencepost.psycopg`.
"""

from ._client import AsyncLeases, Leases, connect
from ._errors import After, Cancelled, Error, Held, Invalid, Lost, NoRetry, Stopped, Unavailable
from ._lease import Lease

__all__ = [
    "After",
    "AsyncLeases",
    "Cancelled",
    "Error",
    "Held",
    "Invalid",
    "Lease",
    "Leases",
    "Lost",
    "NoRetry",
    "Stopped",
    "Unavailable",
    "connect",
]
