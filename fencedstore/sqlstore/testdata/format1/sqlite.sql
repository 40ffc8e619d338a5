-- Format 1, which must open for ever. Never edit this file. The test puts its prefix for each at sign.
-- thread/42 was saved as "one" (token 7, key k1), then "two" (token 8, key k2), then fenced at 9.

CREATE TABLE "@_checkpoints" (
    name        BLOB    NOT NULL PRIMARY KEY,
    format      INTEGER NOT NULL,
    fence       INTEGER NOT NULL,
    version     INTEGER NOT NULL DEFAULT 0,
    token       INTEGER NOT NULL DEFAULT 0,
    saved_at    INTEGER NOT NULL DEFAULT 0,
    oldest      INTEGER NOT NULL DEFAULT 0,
    data_until  INTEGER NOT NULL DEFAULT 0,
    fence_until INTEGER NOT NULL,
    recent      BLOB    NOT NULL,
    data        BLOB
);

CREATE TABLE "@_history" (
    name     BLOB    NOT NULL,
    version  INTEGER NOT NULL,
    format   INTEGER NOT NULL,
    token    INTEGER NOT NULL,
    saved_at INTEGER NOT NULL,
    data     BLOB,
    PRIMARY KEY (name, version)
);

INSERT INTO @_checkpoints VALUES (x'7468726561642f3432', 1, 9, 2, 8, 1767225602000000, 1, 9223372036854775807, 9223372036854775807,
    x'015f7e6bc5aeaf483724089e3fc4ccfe745870e2c0d99f716ab9f1eb8f7d3388f4f9d5867692c3ad3540bb803c020b3a', x'74776f');

INSERT INTO @_history VALUES (x'7468726561642f3432', 1, 1, 7, 1767225601000000, x'6f6e65');
