-- Tables of fencepost's sqlstore for SQLite, format 1.
-- Times are microseconds since 1970 on the database's clock.

CREATE TABLE IF NOT EXISTS "fencepost_checkpoints" (
    name        BLOB    NOT NULL PRIMARY KEY,
    format      INTEGER NOT NULL,
    fence       INTEGER NOT NULL,           -- the lowest token that may write
    version     INTEGER NOT NULL DEFAULT 0,
    token       INTEGER NOT NULL DEFAULT 0, -- of the checkpoint's writer
    saved_at    INTEGER NOT NULL DEFAULT 0,
    oldest      INTEGER NOT NULL DEFAULT 0, -- history below this version is dead
    data_until  INTEGER NOT NULL DEFAULT 0, -- 0 when there is no checkpoint
    fence_until INTEGER NOT NULL,
    recent      BLOB    NOT NULL,           -- digests of the last 64 writes
    data        BLOB
);

CREATE TABLE IF NOT EXISTS "fencepost_history" (
    name     BLOB    NOT NULL,
    version  INTEGER NOT NULL,
    format   INTEGER NOT NULL,
    token    INTEGER NOT NULL,
    saved_at INTEGER NOT NULL,
    data     BLOB,
    PRIMARY KEY (name, version)
);
