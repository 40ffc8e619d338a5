-- Format 1, which must open for ever. Never edit this file. The test puts its prefix for each at sign.
-- thread/42 was saved as "one" (token 7, key k1), then "two" (token 8, key k2), then fenced at 9.

CREATE TABLE "@_checkpoints" (
    name        bytea    PRIMARY KEY,
    format      smallint NOT NULL,
    fence       bigint   NOT NULL,
    version     bigint   NOT NULL DEFAULT 0,
    token       bigint   NOT NULL DEFAULT 0,
    saved_at    bigint   NOT NULL DEFAULT 0,
    oldest      bigint   NOT NULL DEFAULT 0,
    data_until  bigint   NOT NULL DEFAULT 0,
    fence_until bigint   NOT NULL,
    recent      bytea    NOT NULL,
    data        bytea
) WITH (toast_tuple_target = 4000);

CREATE TABLE "@_history" (
    name     bytea    NOT NULL,
    version  bigint   NOT NULL,
    format   smallint NOT NULL,
    token    bigint   NOT NULL,
    saved_at bigint   NOT NULL,
    data     bytea,
    PRIMARY KEY (name, version)
);

INSERT INTO @_checkpoints VALUES ('\x7468726561642f3432', 1, 9, 2, 8, 1767225602000000, 1, 9223372036854775807, 9223372036854775807,
    '\x015f7e6bc5aeaf483724089e3fc4ccfe745870e2c0d99f716ab9f1eb8f7d3388f4f9d5867692c3ad3540bb803c020b3a', '\x74776f');

INSERT INTO @_history VALUES ('\x7468726561642f3432', 1, 1, 7, 1767225601000000, '\x6f6e65');
