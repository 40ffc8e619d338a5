-- Raising a fence, and ending a frozen predecessor. The doc of package sqlstore
-- has the argument. These settings are local to a transaction, and '' after it:
--   fencepost.tokens  ",NAME=TOKEN" for each name, newest first, with NAME in hex;
--                     for a name that it has retired, TOKEN is minus the fence
--   fencepost.shown   the gates of the tokens that it shows

-- The key of one of the two advisory locks by which a transaction shows its
-- token for a name: 37 bits of a hash, and the token's low (0) or high (1) half.
-- The first of them is also the gate at which a raise waits for that token's writers.
CREATE OR REPLACE FUNCTION "fencepost_lockkey"(row_name bytea, token bigint, half int) RETURNS bigint
LANGUAGE sql STABLE AS $BODY$
    SELECT (hashtextextended(encode(row_name, 'hex'), 2 * $N$"fencepost_checkpoints"$N$::regclass::oid::bigint + half) >> 27 << 27)
        | ((token >> 27 * half) & 134217727)
$BODY$;

-- Shows this transaction's token, or 0 for none. The server has room for few
-- locks, so only a transaction's first 16 names are shown.
CREATE OR REPLACE FUNCTION "fencepost_show"(row_name bytea, token bigint) RETURNS boolean
LANGUAGE plpgsql AS $BODY$
DECLARE
    gate CONSTANT bigint := "fencepost_lockkey"(row_name, token, 0);
    shown CONSTANT bigint[] := coalesce(nullif(current_setting('fencepost.shown', true), ''), '{}');
    idle_limit CONSTANT bigint := nullif(current_setting('fencepost.idle_limit_ms', true), '');
    ignored text; -- an assignment costs less than PERFORM
BEGIN
    IF idle_limit > 0 THEN -- a stricter limit stays
        ignored := set_config('idle_in_transaction_session_timeout', least(idle_limit, "fencepost_timeout"('idle_in_transaction_session_timeout'))::text, true)
            || set_config('tcp_user_timeout', least(idle_limit, nullif(current_setting('tcp_user_timeout')::bigint, 0))::text, true);
    END IF;
    IF cardinality(shown) < 16 AND gate <> ALL (shown) THEN
        ignored := pg_advisory_xact_lock_shared(gate)::text || set_config('fencepost.shown', (shown || gate)::text, true);
        IF token > 0 THEN
            ignored := pg_advisory_xact_lock_shared("fencepost_lockkey"(row_name, token, 1));
        END IF;
    END IF;
    RETURN true;
END
$BODY$;

-- A setting's value in milliseconds, or NULL if it is off.
CREATE OR REPLACE FUNCTION "fencepost_timeout"(setting text) RETURNS bigint
LANGUAGE sql STABLE AS $BODY$
    SELECT nullif(1000 * date_part('epoch', current_setting(setting)::interval), 0)::bigint
$BODY$;

-- The other sessions that show a token for the name which is lower than token,
-- and have been silent for silent_ms. One that shows several tokens is taken to
-- have at least the highest.
CREATE OR REPLACE FUNCTION "fencepost_predecessors"(row_name bytea, token bigint, silent_ms bigint) RETURNS SETOF int
LANGUAGE sql AS $BODY$
    SELECT pg_stat_clear_snapshot();
    SELECT pid FROM (
        SELECT pid, max(key & 134217727) << 27 * half AS bits
        FROM pg_locks, LATERAL (SELECT classid::bigint << 32 | objid::bigint) AS locked (key), (VALUES (0), (1)) AS halves (half)
        WHERE locktype = 'advisory' AND objsubid = 1 AND mode = 'ShareLock' AND granted AND pid <> pg_backend_pid()
            AND database = (SELECT oid FROM pg_database WHERE datname = current_database())
            AND key >> 27 = "fencepost_lockkey"(row_name, 0, half) >> 27
        GROUP BY pid, half
    ) AS shown GROUP BY pid HAVING count(*) = 2 AND sum(bits) < token
        AND (silent_ms = 0 OR (SELECT state_change FROM pg_stat_get_activity(shown.pid)) < clock_timestamp() - silent_ms * interval '1 ms')
$BODY$;

-- Ends a predecessor's session. It has its caller's rights, since only those
-- are sure to reach the sessions of the caller's own role.
CREATE OR REPLACE FUNCTION "fencepost_evict"(row_name bytea, session_pid int) RETURNS boolean
LANGUAGE plpgsql AS $BODY$
BEGIN
    IF NOT pg_terminate_backend(session_pid) THEN
        RETURN false;
    END IF;
    RAISE WARNING 'fencepost: ended the database session of a frozen writer: pid %, an earlier holder of "%"', session_pid, encode(row_name, 'escape');
    RETURN true;
EXCEPTION WHEN insufficient_privilege THEN
    RAISE insufficient_privilege USING MESSAGE = format(
        'fencepost: session %s of role %s, an earlier holder of "%s", is still in its transaction, and %I may not end it: '
        'connect as the same role, or GRANT pg_signal_backend TO %4$I (only a superuser can end a superuser''s session)',
        session_pid, (SELECT usename FROM pg_stat_get_activity(session_pid) JOIN pg_user USING (usesysid)), encode(row_name, 'escape'), current_user);
END
$BODY$;

-- The setting that takes a name's token once fencepost.tokens is full. With 256
-- of them, a transaction's thousandth name costs what its tenth did.
CREATE OR REPLACE FUNCTION "fencepost_overflow"(row_name bytea) RETURNS text
LANGUAGE sql STABLE AS $BODY$
    SELECT CASE WHEN octet_length(current_setting('fencepost.tokens', true)) > 256
        THEN 'fencepost.tokens_' || (hashtext(encode(row_name, 'hex')) & 255)::text END
$BODY$;

-- Gives this transaction a token for one name.
CREATE OR REPLACE FUNCTION "fencepost_give"(row_name bytea, token bigint) RETURNS text
LANGUAGE sql AS $BODY$
    SELECT set_config(coalesce("fencepost_overflow"(row_name), 'fencepost.tokens'),
        concat(',', encode(row_name, 'hex'), '=', token, current_setting(coalesce("fencepost_overflow"(row_name), 'fencepost.tokens'), true)), true)
$BODY$;

-- The last token that this transaction was given for a name, or NULL.
CREATE OR REPLACE FUNCTION "fencepost_given"(row_name bytea) RETURNS bigint
LANGUAGE sql STABLE AS $BODY$
    SELECT nullif(split_part(split_part(concat(current_setting("fencepost_overflow"(row_name), true), current_setting('fencepost.tokens', true)),
        ',' || encode(row_name, 'hex') || '=', 2), ',', 1), '')::bigint
$BODY$;

-- Returns the name's fence if that is above token. Otherwise it waits for the
-- name's writers, and writes its row, which locks it until the transaction ends.
-- With lift, the fence becomes token, and so does the transaction's token for
-- the name. A NULL token means one above the fence, and is neither shown nor given.
--
-- A caller that is trying again says how long it has waited. One that must give
-- up in left_ms, or 0 for never, may never wait long enough. So it ends a
-- predecessor that has been silent for all that time already.
CREATE OR REPLACE FUNCTION "fencepost_raise"(row_name bytea, token bigint, lift boolean, keep_until bigint, waited_ms bigint, left_ms bigint) RETURNS bigint
LANGUAGE plpgsql SET enable_seqscan = off SET jit = off AS $BODY$
DECLARE
    callers_timeout CONSTANT bigint := "fencepost_timeout"('lock_timeout');
    patience CONSTANT interval := least(10000, "fencepost_timeout"('statement_timeout') / 2) * interval '1 ms';
    shown CONSTANT bigint[] := coalesce(nullif(current_setting('fencepost.shown', true), ''), '{}');
    deadline timestamptz := clock_timestamp() + patience - waited_ms * interval '1 ms';
    hurry_ms CONSTANT bigint := CASE WHEN left_ms > 0 AND clock_timestamp() + (left_ms - 1000) * interval '1 ms' < deadline THEN left_ms / 2 + 1 END;
    overdue boolean := false;
    wrote boolean := false;
    seen bigint;
    gate bigint;
    result bigint;
    ignored text;
BEGIN
    LOOP
        seen := "fencepost_peek"(row_name);
        IF seen > token THEN
            RETURN seen;
        END IF;
        gate := "fencepost_lockkey"(row_name, seen, 0);
        BEGIN
            ignored := "fencepost_waituntil"(deadline, least(callers_timeout, hurry_ms));
            -- Two writers that each waited for the other's share of the gate would
            -- deadlock. Writers with no token are never ended, so in the end we pass
            -- them: they are refused when they commit.
            IF gate = ANY (shown) OR overdue AND seen = 0 THEN
                NULL;
            ELSIF cardinality(shown) < 16 THEN
                ignored := pg_advisory_xact_lock(gate);
            ELSE
                BEGIN
                    ignored := pg_advisory_xact_lock(gate);
                    RAISE SQLSTATE 'ZF002'; -- to give the lock back
                EXCEPTION WHEN SQLSTATE 'ZF002' THEN
                END;
            END IF;

            ignored := "fencepost_waituntil"(deadline, least(callers_timeout, hurry_ms));
            IF cardinality(shown) > 0 THEN -- otherwise it has written under no name
                wrote := "fencepost_settle"(row_name);
            END IF;
            -- A write even if the fence stays: see "fencepost_lock".
            INSERT INTO "fencepost_checkpoints" AS c (name, format, fence, fence_until, recent)
            VALUES (row_name, 1, CASE WHEN lift THEN coalesce(token, seen + 1) ELSE seen END, keep_until, '')
            ON CONFLICT (name) DO UPDATE SET fence = excluded.fence, fence_until = greatest(c.fence_until, keep_until)
            WHERE c.fence = seen AND c.format = 1
            RETURNING c.fence INTO result;
            EXIT WHEN FOUND;
            RAISE SQLSTATE 'ZF002'; -- the fence has moved, so we were at the wrong gate
        EXCEPTION
            WHEN SQLSTATE 'ZF002' THEN
            WHEN lock_not_available THEN
                IF callers_timeout <= coalesce(hurry_ms, callers_timeout) AND NOT EXISTS (SELECT FROM "fencepost_predecessors"(row_name, coalesce(token, seen + 1), 0)) THEN
                    RAISE;
                ELSIF clock_timestamp() >= deadline THEN
                    PERFORM "fencepost_evict"(row_name, pid) FROM "fencepost_predecessors"(row_name, coalesce(token, seen + 1), 0) AS pid;
                    overdue := true;
                    deadline := clock_timestamp() + patience;
                ELSIF hurry_ms > 0 THEN
                    PERFORM "fencepost_evict"(row_name, pid) FROM "fencepost_predecessors"(row_name, coalesce(token, seen + 1), 10000) AS pid;
                    overdue := true;
                END IF;
        END;
    END LOOP;
    IF wrote THEN
        ignored := "fencepost_lock"(row_name, 0); -- as the commit would have, to keep the new fence from Sweep
    END IF;
    ignored := set_config('lock_timeout', coalesce(callers_timeout, 0)::text, true) || "fencepost_show"(row_name, coalesce(token, 0))::text;
    IF lift AND token > 0 AND token IS DISTINCT FROM "fencepost_given"(row_name) THEN
        ignored := "fencepost_give"(row_name, token);
    END IF;
    RETURN result;
END
$BODY$;

CREATE OR REPLACE FUNCTION "fencepost_waituntil"(deadline timestamptz, at_most_ms bigint) RETURNS text
LANGUAGE sql AS $BODY$
    SELECT set_config('lock_timeout', least(at_most_ms, greatest(1, ceil(1000 * date_part('epoch', deadline - clock_timestamp()))::bigint))::text, true)
$BODY$;

-- The name's fence as this transaction's snapshot has it. It takes no lock.
CREATE OR REPLACE FUNCTION "fencepost_peek"(row_name bytea) RETURNS bigint
LANGUAGE plpgsql AS $BODY$
DECLARE
    found_format int;
    found_fence bigint;
BEGIN
    SELECT format, fence INTO found_format, found_fence FROM "fencepost_checkpoints" WHERE name = row_name;
    IF found_format <> 1 THEN
        RAISE feature_not_supported USING MESSAGE = format(
            'fencepost: the row of "%s" has format %s, a newer format than these functions know: upgrade this program, and run "leasectl sql migrate"',
            encode(row_name, 'escape'), found_format);
    END IF;
    RETURN coalesce(found_fence, 0);
END
$BODY$;
