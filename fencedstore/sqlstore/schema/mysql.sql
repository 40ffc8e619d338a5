-- Tables of fencepost's sqlstore for MySQL and MariaDB, format 1.
-- Times are microseconds since 1970 on the database's clock.
-- Names must stay binary: a text collation would merge "A", "a" and "a ".

CREATE TABLE IF NOT EXISTS `fencepost_checkpoints` (
    name        VARBINARY(1024) NOT NULL PRIMARY KEY,
    format      SMALLINT        NOT NULL,
    fence       BIGINT          NOT NULL,           -- the lowest token that may write
    version     BIGINT          NOT NULL DEFAULT 0,
    token       BIGINT          NOT NULL DEFAULT 0, -- of the checkpoint's writer
    saved_at    BIGINT          NOT NULL DEFAULT 0,
    oldest      BIGINT          NOT NULL DEFAULT 0, -- history below this version is dead
    data_until  BIGINT          NOT NULL DEFAULT 0, -- 0 when there is no checkpoint
    fence_until BIGINT          NOT NULL,
    recent      VARBINARY(1536) NOT NULL,           -- digests of the last 64 writes
    data        LONGBLOB
) ENGINE = InnoDB ROW_FORMAT = DYNAMIC;

CREATE TABLE IF NOT EXISTS `fencepost_history` (
    name     VARBINARY(1024) NOT NULL,
    version  BIGINT          NOT NULL,
    format   SMALLINT        NOT NULL,
    token    BIGINT          NOT NULL,
    saved_at BIGINT          NOT NULL,
    data     LONGBLOB,
    PRIMARY KEY (name, version)
) ENGINE = InnoDB ROW_FORMAT = DYNAMIC;
