-- The checks of protected tables, and the functions that clients call. The doc
-- of package sqlstore says why they are safe.
--
-- A function that others call has a fixed search_path, so that they cannot
-- choose which fence they meet. With a nearly empty table the planner would
-- scan it, and a large transaction would be quadratic: hence enable_seqscan.
--
-- Each expression that a transaction evaluates is prepared anew, so cheap tests
-- keep the usual path away from long ones.

-- The names under which each open transaction has written. No row is ever committed.
CREATE UNLOGGED TABLE IF NOT EXISTS "fencepost_uncommitted" (
    xact  bigint,
    name  bytea,
    token bigint, -- 0 for none, or minus the fence of a name that it has retired
    PRIMARY KEY (xact, name, token)
) WITH (vacuum_truncate = false);

-- Writes the name's row, which locks it until the transaction ends, lifts its
-- fence to at_least, and returns the fence. From then on Sweep keeps the fence.
CREATE OR REPLACE FUNCTION "fencepost_lock"(row_name bytea, at_least bigint) RETURNS bigint
LANGUAGE plpgsql AS $BODY$
DECLARE
    kept CONSTANT bigint := 9223372036854775806; -- as fence_until, says that the marker is there
    found_fence bigint;
BEGIN
    -- A write, not just a lock: a successor whose snapshot is older than this
    -- transaction's commit must fail, or it would read without its rows.
    UPDATE "fencepost_checkpoints" SET fence = greatest(fence, at_least)
    WHERE name = row_name AND format = 1 AND fence_until = kept
    RETURNING fence INTO found_fence;
    IF FOUND THEN
        RETURN found_fence;
    END IF;

    -- A fence of 0 has only to outlast such snapshots, so it is kept for a day.
    INSERT INTO "fencepost_checkpoints" AS c (name, format, fence, fence_until, recent)
    VALUES (row_name, 1, at_least, CASE WHEN at_least > 0 THEN kept ELSE (date_part('epoch', clock_timestamp()) + 86400)::bigint * 1000000 END, '')
    ON CONFLICT (name) DO UPDATE SET fence = greatest(c.fence, at_least), fence_until = CASE WHEN c.fence > 0 THEN kept ELSE excluded.fence_until END
    WHERE c.format = 1
    RETURNING c.fence INTO found_fence;
    IF NOT FOUND THEN
        PERFORM "fencepost_peek"(row_name); -- refuses the format
    ELSIF found_fence > 0 THEN
        -- A Save or Delete under the name sets fence_until again. But Sweep
        -- leaves a name that has history, and nothing reads or trims this version.
        INSERT INTO "fencepost_history" AS h (name, version, format, token, saved_at)
        VALUES (row_name, 9223372036854775807, 1, 0, 0)
        ON CONFLICT (name, version) DO UPDATE SET token = 0, saved_at = 0 WHERE h.token > 0; -- it was retired
    END IF;
    RETURN found_fence;
END
$BODY$;

-- Fails the transaction unless token, or 0 for none, equals fence.
CREATE OR REPLACE FUNCTION "fencepost_judge"(row_name bytea, token bigint, fence bigint) RETURNS boolean
LANGUAGE plpgsql AS $BODY$
BEGIN
    IF token = fence THEN
        RETURN true;
    END IF;
    RAISE SQLSTATE 'ZF001' USING MESSAGE = format(CASE
        WHEN token = 0 THEN 'fencepost: the writer has no token, and "%3$s" has a fence: write under its lease, with fencepost.token set'
        WHEN token < fence THEN 'fencepost: token %1$s is below the fence %2$s of "%3$s": the lease has moved on'
        ELSE 'fencepost: token %1$s is above the fence %2$s of "%3$s": hold the lease of that name, and raise its fence before reading'
    END, token, fence, encode(row_name, 'escape'));
END
$BODY$;

-- Locks the name's row, and fails the transaction unless token equals its fence.
CREATE OR REPLACE FUNCTION "fencepost_check"(row_name bytea, token bigint, raise_first boolean) RETURNS boolean
LANGUAGE plpgsql AS $BODY$
DECLARE
    ignored boolean;
BEGIN
    IF token < 0 THEN -- the transaction has retired the name, so it has the lock
        RETURN "fencepost_judge"(row_name, -token, "fencepost_peek"(row_name));
    ELSIF raise_first THEN
        ignored := "fencepost_judge"(row_name, token, "fencepost_raise"(row_name, token, true, 0, 0, 0));
    END IF;
    RETURN "fencepost_judge"(row_name, token, "fencepost_lock"(row_name, 0));
END
$BODY$;

-- Runs as a transaction commits, and checks all of its names. The order keeps
-- two commits from deadlocking.
CREATE OR REPLACE FUNCTION "fencepost_commit"() RETURNS trigger
LANGUAGE plpgsql SECURITY DEFINER SET search_path FROM CURRENT SET enable_seqscan = off AS $BODY$
DECLARE
    written record;
    ignored text;
BEGIN
    {followSchema}
    PERFORM FROM "fencepost_uncommitted" WHERE xact = NEW.xact AND name = NEW.name AND token = NEW.token;
    IF NOT FOUND THEN
        RETURN NULL; -- an earlier call has checked it
    END IF;
    FOR written IN
        WITH mine AS (DELETE FROM "fencepost_uncommitted" WHERE xact = NEW.xact RETURNING name, token)
        SELECT name, token FROM mine ORDER BY name
    LOOP
        ignored := "fencepost_check"(written.name, written.token, false);
    END LOOP;
    ignored := set_config('fencepost.committing', 'on', true);
    RETURN NULL;
END
$BODY$;

-- Checks one name ahead of the commit, for a transaction that is about to move
-- its fence, and says whether the transaction had written under it.
CREATE OR REPLACE FUNCTION "fencepost_settle"(row_name bytea) RETURNS boolean
LANGUAGE plpgsql SECURITY DEFINER SET search_path FROM CURRENT SET enable_seqscan = off AS $BODY$
DECLARE
    writers_token bigint;
    ignored boolean;
BEGIN
    {followSchema}
    FOR writers_token IN DELETE FROM "fencepost_uncommitted" WHERE xact = txid_current() AND name = row_name RETURNING token LOOP
        ignored := "fencepost_check"(row_name, writers_token, false);
    END LOOP;
    RETURN FOUND;
END
$BODY$;

-- A transaction's first write under a name. It refuses what is sure to be
-- refused at the commit, and lets a successor know whom to wait for.
CREATE OR REPLACE FUNCTION "fencepost_enter"(row_name bytea, token bigint) RETURNS boolean
LANGUAGE plpgsql SET enable_seqscan = off AS $BODY$
DECLARE
    ignored text := "fencepost_show"(row_name, greatest(token, 0));
    seen bigint;
BEGIN
    -- After SET CONSTRAINTS ALL IMMEDIATE, each row would run the commit's checks.
    IF current_setting('fencepost.committing', true) = 'on' THEN
        SET CONSTRAINTS "fencepost_commit" DEFERRED;
        ignored := set_config('fencepost.committing', '', true);
    END IF;
    -- Reading a missing row would tie this transaction to the writers of other new names.
    IF token = 0 AND current_setting('transaction_isolation') = 'serializable' THEN
        RETURN true;
    END IF;
    seen := "fencepost_peek"(row_name);
    IF token > seen OR token < 0 THEN -- a raise may be too new for the snapshot
        RETURN "fencepost_check"(row_name, token, false);
    END IF;
    RETURN token = seen OR "fencepost_judge"(row_name, token, seen);
END
$BODY$;

-- The triggers call this with the name of each row that is written. It returns
-- true, or fails the transaction. It has its owner's rights, so that a writer
-- needs none on our tables, and it never raises a fence.
CREATE OR REPLACE FUNCTION "fencepost_admit"(row_name bytea, needs_token boolean) RETURNS boolean
LANGUAGE plpgsql SECURITY DEFINER SET search_path FROM CURRENT AS $BODY$
DECLARE
    setting CONSTANT text := nullif(current_setting('fencepost.token', true), '');
    writers_token bigint;
BEGIN
    {followSchema}
    IF current_setting('fencepost.tokens', true) <> '' THEN
        writers_token := "fencepost_given"(row_name);
    END IF;
    IF writers_token IS NULL AND setting IS NOT NULL THEN
        IF setting !~ '^[1-9][0-9]*$' OR octet_length(setting) > 16 THEN
            RAISE invalid_parameter_value USING MESSAGE = format('fencepost: fencepost.token is %L, which is not a token', left(setting, 40));
        END IF;
        writers_token := setting;
    ELSIF writers_token IS NULL THEN
        -- A dump turns these settings off, and brings the rows' fences with it. They
        -- can stay off on a pooled connection, so the client must be one that restores.
        IF current_setting('row_security') = 'off' AND current_setting('check_function_bodies') = 'off' THEN
            IF current_setting('application_name') ~ '^(psql|pg_restore)( |$)' AND current_query() ~ '^\s*(COPY|INSERT INTO) '
                AND has_table_privilege(session_user, $N$"fencepost_checkpoints"$N$, 'INSERT')
            THEN
                RETURN true;
            END IF;
        END IF;
        IF needs_token THEN
            RAISE SQLSTATE 'ZF001' USING MESSAGE = format(
                'fencepost: the writer has no token for "%s", and the table is strict: write under its lease, with fencepost.token set',
                encode(substr(row_name, 1, 1024), 'escape'));
        END IF;
        writers_token := 0;
    END IF;
    IF (length(row_name) BETWEEN 1 AND 1024) IS NOT TRUE THEN
        RETURN true; -- no lease can have this name
    END IF;
    INSERT INTO "fencepost_uncommitted" VALUES (txid_current(), row_name, writers_token) ON CONFLICT DO NOTHING;
    RETURN NOT FOUND OR "fencepost_enter"(row_name, writers_token);
END
$BODY$;

-- What every trigger runs if it fires. Only TRUNCATE gets this far, since the
-- row triggers' condition is that their row was not admitted.
CREATE OR REPLACE FUNCTION "fencepost_refuse"() RETURNS trigger
LANGUAGE plpgsql AS $BODY$
BEGIN
    IF TG_OP = 'TRUNCATE' AND NOT EXISTS (
        SELECT FROM pg_catalog.pg_trigger this JOIN pg_catalog.pg_trigger other USING (tgrelid, tgfoid)
        WHERE tgrelid = TG_RELID AND this.tgname = TG_NAME AND other.tgname <> TG_NAME)
    THEN
        RETURN NULL; -- a partition that was detached, and so lost its row triggers
    END IF;
    RAISE SQLSTATE 'ZF001' USING MESSAGE = format(
        'fencepost: %s of the protected table %s would pass every fence: retire each name and delete its rows, or unprotect the table', TG_OP, TG_RELID::regclass);
END
$BODY$;

-- Checks a client's arguments, and returns the name as it is stored.
CREATE OR REPLACE FUNCTION "fencepost_rowname"(name text, token bigint) RETURNS bytea
LANGUAGE plpgsql AS $BODY$
BEGIN
    IF (length(convert_to(name, 'UTF8')) BETWEEN 1 AND 1024 AND token BETWEEN 1 AND 9007199254740991) IS NOT TRUE THEN
        RAISE invalid_parameter_value USING MESSAGE = 'fencepost: a name has 1 to 1024 bytes, and a token is from 1 to 2^53-1';
    END IF;
    RETURN convert_to(name, 'UTF8');
END
$BODY$;

-- A new holder calls this before it reads. It waits for the name's writers,
-- raises its fence, and gives this transaction the token.
CREATE OR REPLACE FUNCTION "fencepost_fence"(name text, token bigint) RETURNS bigint
LANGUAGE plpgsql SET search_path FROM CURRENT SET enable_seqscan = off AS $BODY$
BEGIN
    {followSchema}
    PERFORM "fencepost_check"("fencepost_rowname"(name, token), token, true);
    RETURN token;
END
$BODY$;

-- Gives this transaction the token of a fence that is raised already, and lets
-- it commit only if that is still the fence, whichever tables it writes.
CREATE OR REPLACE FUNCTION "fencepost_hold"(name text, token bigint) RETURNS bigint
LANGUAGE plpgsql SET search_path FROM CURRENT AS $BODY$
DECLARE
    row_name bytea;
    ignored text;
BEGIN
    {followSchema}
    row_name := "fencepost_rowname"(name, token);
    ignored := "fencepost_give"(row_name, token);
    ignored := "fencepost_admit"(row_name, true);
    RETURN token;
END
$BODY$;

-- Shuts out the name's holder, lets this transaction write under the name, and
-- tells Sweep when that was. It returns the new fence.
CREATE OR REPLACE FUNCTION "fencepost_retire"(name text) RETURNS bigint
LANGUAGE plpgsql SET search_path FROM CURRENT SET enable_seqscan = off AS $BODY$
#variable_conflict use_column
DECLARE
    retired_at CONSTANT bigint := date_part('epoch', clock_timestamp()) * 1000000;
    row_name bytea;
    new_fence bigint;
BEGIN
    {followSchema}
    row_name := "fencepost_rowname"(name, 1);
    new_fence := "fencepost_raise"(row_name, NULL, true, 0, 0, 0);
    UPDATE "fencepost_checkpoints" SET fence_until = retired_at WHERE name = row_name;
    INSERT INTO "fencepost_history" (name, version, format, token, saved_at)
    VALUES (row_name, 9223372036854775807, 1, new_fence, retired_at)
    ON CONFLICT (name, version) DO UPDATE SET token = new_fence, saved_at = retired_at;
    PERFORM "fencepost_give"(row_name, -new_fence);
    RETURN new_fence;
END
$BODY$;

-- Says whether commits are checked, as they are unless someone has dropped or
-- disabled this trigger.
CREATE OR REPLACE FUNCTION "fencepost_armed"() RETURNS boolean
LANGUAGE sql STABLE AS $BODY$
    SELECT EXISTS (SELECT FROM pg_trigger
        WHERE tgrelid = to_regclass($N$"fencepost_uncommitted"$N$) AND tgfoid = to_regproc($N$"fencepost_commit"$N$) AND tgenabled IN ('O', 'A'))
$BODY$;

IF NOT "fencepost_armed"() THEN
    DROP TRIGGER IF EXISTS "fencepost_commit" ON "fencepost_uncommitted";
    CREATE CONSTRAINT TRIGGER "fencepost_commit" AFTER INSERT ON "fencepost_uncommitted"
    INITIALLY DEFERRED FOR EACH ROW EXECUTE FUNCTION "fencepost_commit"();
    ALTER TABLE "fencepost_uncommitted" ENABLE ALWAYS TRIGGER "fencepost_commit";
END IF;
