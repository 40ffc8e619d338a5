-- Tables of fencepost's sqlstore for PostgreSQL, format 1.
-- Times are microseconds since 1970 on the database's clock.
-- toast_tuple_target keeps recent inside the row, which saves a write.

CREATE TABLE IF NOT EXISTS "fencepost_checkpoints" (
    name        bytea    PRIMARY KEY,
    format      smallint NOT NULL,
    fence       bigint   NOT NULL,           -- the lowest token that may write
    version     bigint   NOT NULL DEFAULT 0,
    token       bigint   NOT NULL DEFAULT 0, -- of the checkpoint's writer
    saved_at    bigint   NOT NULL DEFAULT 0,
    oldest      bigint   NOT NULL DEFAULT 0, -- history below this version is dead
    data_until  bigint   NOT NULL DEFAULT 0, -- 0 when there is no checkpoint
    fence_until bigint   NOT NULL,
    recent      bytea    NOT NULL,           -- digests of the last 64 writes
    data        bytea
) WITH (toast_tuple_target = 4000);

CREATE TABLE IF NOT EXISTS "fencepost_history" (
    name     bytea    NOT NULL,
    version  bigint   NOT NULL,
    format   smallint NOT NULL,
    token    bigint   NOT NULL,
    saved_at bigint   NOT NULL,
    data     bytea,
    PRIMARY KEY (name, version)
);
