"""A small saver that stands in for langgraph-checkpoint-postgres, unless that is earlier on the path.

It has what matters to a fenced pool: the same tables, one lock for all threads, writes in a
pipeline with no BEGIN, and a setup that cannot run in a transaction.
"""

import threading

from langgraph.checkpoint.base import WRITES_IDX_MAP, BaseCheckpointSaver, CheckpointTuple

SETUP = "CREATE INDEX CONCURRENTLY IF NOT EXISTS checkpoints_by_thread ON checkpoints (thread_id)"
LATEST = """
    SELECT checkpoint_id, parent_checkpoint_id, b.type, blob
    FROM checkpoints c JOIN checkpoint_blobs b USING (thread_id, checkpoint_ns)
    WHERE thread_id = %s AND checkpoint_ns = %s AND channel = '' AND version = checkpoint_id
        AND checkpoint_id = (SELECT max(checkpoint_id) FROM checkpoints WHERE thread_id = %s AND checkpoint_ns = %s)"""
PENDING = """
    SELECT task_id, channel, type, blob FROM checkpoint_writes
    WHERE thread_id = %s AND checkpoint_ns = %s AND checkpoint_id = %s ORDER BY task_id, idx"""
BLOB = "INSERT INTO checkpoint_blobs VALUES (%s, %s, '', %s, %s, %s)"
CHECKPOINT = "INSERT INTO checkpoints VALUES (%s, %s, %s, %s, NULL, '{}')"
WRITE = "INSERT INTO checkpoint_writes VALUES (%s, %s, %s, %s, %s, %s, %s, %s) ON CONFLICT DO NOTHING"


def thread_of(config):
    return config["configurable"]["thread_id"], config["configurable"].get("checkpoint_ns", "")


def at(config, checkpoint_id):
    thread, namespace = thread_of(config)
    return {"configurable": {"thread_id": thread, "checkpoint_ns": namespace, "checkpoint_id": checkpoint_id}}


class Statements(BaseCheckpointSaver):
    def for_checkpoint(self, config, checkpoint, metadata):
        key = (*thread_of(config), checkpoint["id"])
        yield BLOB, (*key, *self.serde.dumps_typed([checkpoint, metadata]))
        yield CHECKPOINT, (*key, config["configurable"].get("checkpoint_id"))

    def for_writes(self, config, writes, task):
        key = (*thread_of(config), config["configurable"]["checkpoint_id"], task)
        for i, (channel, value) in enumerate(writes):
            yield WRITE, (*key, WRITES_IDX_MAP.get(channel, i), channel, *self.serde.dumps_typed(value))

    def found(self, config, row, pending):
        checkpoint, metadata = self.serde.loads_typed(row[2:])
        writes = [(*write[:2], self.serde.loads_typed(write[2:])) for write in pending]
        return CheckpointTuple(at(config, row[0]), checkpoint, metadata, row[1] and at(config, row[1]), writes)


class PostgresSaver(Statements):
    def __init__(self, pool):
        super().__init__()
        self.pool, self.lock = pool, threading.Lock()

    def get_tuple(self, config):
        with self.lock, self.pool.connection() as conn:
            if row := conn.execute(LATEST, thread_of(config) * 2).fetchone():
                return self.found(config, row, conn.execute(PENDING, (*thread_of(config), row[0])).fetchall())

    def write(self, statements):
        with self.lock, self.pool.connection() as conn, conn.pipeline():
            for statement in statements:
                conn.execute(*statement)

    def put(self, config, checkpoint, metadata, new_versions):
        self.write(self.for_checkpoint(config, checkpoint, metadata))
        return at(config, checkpoint["id"])

    def put_writes(self, config, writes, task_id, task_path=""):
        self.write(self.for_writes(config, writes, task_id))
