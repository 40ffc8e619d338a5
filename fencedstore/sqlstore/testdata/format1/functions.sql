-- A database as 5a5e616 protected it, which must migrate for ever. Never edit this file.
-- The test makes format 1's tables and a table of steps, and puts its prefix for each at sign.


CREATE OR REPLACE FUNCTION "@_lock"(row_name bytea, at_least bigint) RETURNS bigint
LANGUAGE plpgsql AS $BODY$
DECLARE
    idle_limit CONSTANT bigint := greatest(1, coalesce(nullif(current_setting('fencepost.idle_limit_ms', true), '')::bigint, 10000));
    ignored text;
    found_fence bigint;
BEGIN
    ignored := set_config('idle_in_transaction_session_timeout', least(idle_limit,
            nullif(1000 * date_part('epoch', current_setting('idle_in_transaction_session_timeout')::interval), 0)::bigint)::text, true)
        || set_config('tcp_user_timeout', least(idle_limit, nullif(current_setting('tcp_user_timeout')::bigint, 0))::text, true);

    UPDATE "@_checkpoints" SET fence = greatest(fence, at_least)
    WHERE name = row_name AND format = 1 AND fence_until = 9223372036854775806
    RETURNING fence INTO found_fence;
    IF FOUND THEN
        RETURN found_fence;
    END IF;

    INSERT INTO "@_checkpoints" AS c (name, format, fence, fence_until, recent)
    VALUES (row_name, 1, at_least, 9223372036854775806, '')
    ON CONFLICT (name) DO UPDATE SET fence = greatest(c.fence, at_least), fence_until = excluded.fence_until
    WHERE c.format = 1
    RETURNING c.fence INTO found_fence;
    IF NOT FOUND THEN
        RAISE feature_not_supported USING MESSAGE = format(
            'fencepost: the row of "%s" has a newer format: run the newer "leasectl sql migrate"', encode(row_name, 'escape'));
    END IF;
    INSERT INTO "@_history" (name, version, format, token, saved_at)
    VALUES (row_name, 9223372036854775807, 1, 0, 0) ON CONFLICT DO NOTHING;
    RETURN found_fence;
END
$BODY$;

CREATE OR REPLACE FUNCTION "@_check"(row_name bytea, token bigint, raise_first boolean) RETURNS boolean
LANGUAGE plpgsql AS $BODY$
DECLARE
    this_check CONSTANT text := format('(%s %s %s)', $N$"@_checkpoints"$N$::regclass::oid, encode(row_name, 'hex'), token);
    checked CONSTANT text := coalesce(current_setting('fencepost.checked', true), '');
    fence bigint := 0; -- of a row that no lease could name: NULL, empty or too long
    ignored text;
BEGIN
    IF NOT raise_first AND strpos(checked, this_check) > 0 THEN
        RETURN true;
    END IF;
    IF length(row_name) BETWEEN 1 AND 1024 THEN
        fence := "@_lock"(row_name, CASE WHEN raise_first THEN token ELSE 0 END);
    END IF;
    IF token = fence THEN
        ignored := set_config('fencepost.checked', left(this_check || checked, 8192), true);
        RETURN true;
    END IF;
    RAISE SQLSTATE 'ZF001' USING MESSAGE = format(CASE
        WHEN token = 0 THEN 'fencepost: the writer has no token, and "%3$s" has a fence: write under its lease, with fencepost.token set'
        WHEN token < fence THEN 'fencepost: token %1$s is below the fence %2$s of "%3$s": the lease has moved on'
        ELSE 'fencepost: token %1$s is above the fence %2$s of "%3$s": hold the lease of that name, and raise its fence before reading'
    END, token, fence, encode(substr(row_name, 1, 1024), 'escape'));
END
$BODY$;

CREATE OR REPLACE FUNCTION "@_fence"(name text, token bigint) RETURNS bigint
LANGUAGE plpgsql AS $BODY$
DECLARE
    row_name CONSTANT bytea := convert_to(name, 'UTF8');
BEGIN
    IF (length(row_name) BETWEEN 1 AND 1024 AND token BETWEEN 1 AND 9007199254740991) IS NOT TRUE THEN
        RAISE invalid_parameter_value USING MESSAGE = 'fencepost: a name has 1 to 1024 bytes, and a token is from 1 to 2^53-1';
    END IF;
    PERFORM "@_check"(row_name, token, true);
    PERFORM set_config('fencepost.tokens', concat(',', encode(row_name, 'hex'), '=', token, current_setting('fencepost.tokens', true)), true);
    RETURN token;
END
$BODY$;

CREATE OR REPLACE FUNCTION "@_admit"(row_name bytea, needs_token boolean) RETURNS boolean
LANGUAGE plpgsql AS $BODY$
DECLARE
    token CONSTANT text := coalesce(
        nullif(split_part(split_part(current_setting('fencepost.tokens', true), ',' || encode(row_name, 'hex') || '=', 2), ',', 1), ''),
        nullif(current_setting('fencepost.token', true), ''));
BEGIN
    IF token IS NULL AND needs_token THEN
        RAISE SQLSTATE 'ZF001' USING MESSAGE = format(
            'fencepost: the writer has no token for "%s", and the table is strict: write under its lease, with fencepost.token set',
            encode(substr(row_name, 1, 1024), 'escape'));
    ELSIF token !~ '^[1-9][0-9]{0,15}$' THEN
        RAISE invalid_parameter_value USING MESSAGE = format('fencepost: fencepost.token is %L, which is not a token', left(token, 40));
    END IF;
    RETURN "@_check"(row_name, coalesce(token::bigint, 0), false);
END
$BODY$;

CREATE OR REPLACE FUNCTION "@_refuse"() RETURNS trigger
LANGUAGE plpgsql AS $BODY$
BEGIN
    RAISE SQLSTATE 'ZF001' USING MESSAGE = format(
        'fencepost: %s of the protected table %s would pass every fence: delete the rows of each name, or unprotect the table', TG_OP, TG_RELID::regclass);
END
$BODY$;

DO $BODY$
DECLARE
    entry regproc;
BEGIN
    FOREACH entry IN ARRAY ARRAY[$N$"@_fence"$N$, $N$"@_admit"$N$]::regproc[] LOOP
        EXECUTE format('ALTER FUNCTION %s SET search_path = %s, %I, pg_temp', entry,
            (SELECT relnamespace::regnamespace FROM pg_class WHERE oid = $N$"@_checkpoints"$N$::regclass), current_schema());
    END LOOP;
END
$BODY$;

CREATE TABLE IF NOT EXISTS "@_protected" (
    table_schema text    NOT NULL,
    table_name   text    NOT NULL,
    column_name  text    NOT NULL,
    name_prefix  text    NOT NULL,
    is_strict    boolean NOT NULL,
    PRIMARY KEY (table_schema, table_name)
);

CREATE OR REPLACE FUNCTION "@_find"(wanted text) RETURNS regclass
LANGUAGE plpgsql STABLE AS $BODY$
DECLARE
    matches CONSTANT regclass[] := ARRAY(
        SELECT c.oid FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
        WHERE c.relkind IN ('r', 'p') AND (
            wanted IN (n.nspname || '.' || c.relname, format('%I.%I', n.nspname, c.relname))
            OR wanted IN (c.relname::text, quote_ident(c.relname)) AND pg_table_is_visible(c.oid)));
BEGIN
    IF cardinality(matches) > 1 THEN
        RAISE invalid_parameter_value USING MESSAGE = format(
            'fencepost: %L could mean %s: give its schema, and quote it as in SQL', wanted, array_to_string(matches, ' or '));
    END IF;
    RETURN matches[1];
END
$BODY$;

CREATE OR REPLACE FUNCTION "@_family"(root regclass) RETURNS SETOF regclass
LANGUAGE sql STABLE AS $BODY$
    WITH RECURSIVE family (member, depth) AS (
        SELECT root::oid, 0
        UNION SELECT inhrelid, depth + 1 FROM pg_inherits JOIN family ON inhparent = member)
    SELECT member::regclass FROM family GROUP BY member ORDER BY max(depth)
$BODY$;

CREATE OR REPLACE FUNCTION "@_gaps"(root regclass) RETURNS text
LANGUAGE sql STABLE AS $BODY$
    SELECT string_agg(format('%s on %s', event, member), ', ')
    FROM "@_family"(root) AS member,
        (VALUES ('INSERT', 5), ('UPDATE', 17), ('DELETE', 9), ('TRUNCATE', 34)) AS needed (event, tgtype)
    WHERE NOT EXISTS (
        SELECT FROM pg_trigger t
        WHERE t.tgrelid = member AND t.tgtype = needed.tgtype AND t.tgenabled IN ('O', 'A')
            AND t.tgfoid = to_regproc($N$"@_refuse"$N$))
$BODY$;

CREATE OR REPLACE FUNCTION "@_unprotect"(wanted text) RETURNS void
LANGUAGE plpgsql AS $BODY$
DECLARE
    root CONSTANT regclass := "@_find"(wanted);
    member regclass;
    trigger_name name;
BEGIN
    LOCK TABLE "@_protected" IN SHARE ROW EXCLUSIVE MODE;
    IF root IS NULL THEN -- it may have been dropped while it was protected
        DELETE FROM "@_protected"
        WHERE wanted IN (table_schema || '.' || table_name, format('%I.%I', table_schema, table_name))
            OR wanted = table_name AND table_schema = ANY (current_schemas(false));
        IF NOT FOUND THEN
            RAISE invalid_parameter_value USING MESSAGE = format('fencepost: there is no table %L', wanted);
        END IF;
        RETURN;
    END IF;
    FOR member IN SELECT "@_family"(root) LOOP
        FOR trigger_name IN SELECT tgname FROM pg_trigger WHERE tgrelid = member AND tgfoid = to_regproc($N$"@_refuse"$N$) LOOP
            EXECUTE format('DROP TRIGGER %I ON %s', trigger_name, member);
        END LOOP;
        DELETE FROM "@_protected" USING pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
        WHERE c.oid = member AND (table_schema, table_name) = (n.nspname, c.relname);
    END LOOP;
END
$BODY$;

CREATE OR REPLACE FUNCTION "@_protect"(wanted text, name_column text, prefix text DEFAULT '', needs_token boolean DEFAULT false) RETURNS void
LANGUAGE plpgsql AS $BODY$
DECLARE
    root CONSTANT regclass := "@_find"(wanted);
    ours CONSTANT text := (parse_ident($N$"@_admit"$N$))[1];
    listing "@_protected";
    col pg_attribute;
    member regclass;
    old_admitted text;
    new_admitted text;
    t record;
BEGIN
    SELECT * INTO col FROM pg_attribute WHERE attrelid = root AND attname::text = name_column AND attnum > 0 AND NOT attisdropped;
    IF root IS NULL THEN
        RAISE invalid_parameter_value USING MESSAGE = format('fencepost: there is no table %L: make it first, or give its schema', wanted);
    ELSIF NOT FOUND THEN
        RAISE invalid_parameter_value USING MESSAGE = format('fencepost: %s has no column %L', root, name_column);
    ELSIF root IN ($N$"@_checkpoints"$N$::regclass, $N$"@_history"$N$::regclass, $N$"@_protected"$N$::regclass) THEN
        RAISE invalid_parameter_value USING MESSAGE = format('fencepost: %s is a table of the store itself', root);
    END IF;

    SELECT n.nspname, c.relname, name_column, prefix, needs_token INTO listing
    FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace WHERE c.oid = root;
    IF "@_gaps"(root) IS NULL AND EXISTS (SELECT FROM "@_protected" p WHERE p = listing) THEN
        RETURN; -- without a lock that would hold up its writers
    END IF;
    PERFORM "@_unprotect"(wanted);
    INSERT INTO "@_protected" SELECT listing.*;

    SELECT max(call) FILTER (WHERE side = 'OLD'), max(call) FILTER (WHERE side = 'NEW') INTO old_admitted, new_admitted
    FROM unnest(ARRAY['OLD', 'NEW']) AS side, format(
        CASE WHEN col.atttypid = 'bytea'::regtype
            THEN '%s(convert_to(%L, ''UTF8'') || %s.%I, %L)'
            ELSE '%s(convert_to(%L || %s.%I::text, ''UTF8''), %L)' END,
        $N$"@_admit"$N$, prefix, side, name_column, needs_token) AS call;

    FOR member IN SELECT "@_family"(root) LOOP
        EXECUTE format('CREATE TRIGGER %I BEFORE TRUNCATE ON %s EXECUTE FUNCTION %s()', ours || '_truncate', member, $N$"@_refuse"$N$);
        CONTINUE WHEN member <> root AND (SELECT relispartition FROM pg_class WHERE oid = member);
        FOR t IN SELECT * FROM (VALUES
            (ours || '_insert', 'AFTER INSERT', new_admitted),
            (ours || '_update', 'AFTER UPDATE', old_admitted || ' AND ' || new_admitted),
            (ours || '_delete', 'AFTER DELETE', old_admitted),
            ('~' || ours, 'BEFORE INSERT', CASE WHEN col.attgenerated = '' THEN new_admitted END)
        ) AS triggers (name, event, admitted) WHERE admitted IS NOT NULL LOOP
            EXECUTE format('CREATE TRIGGER %I %s ON %s FOR EACH ROW WHEN (NOT (%s)) EXECUTE FUNCTION %s()',
                t.name, t.event, member, t.admitted, $N$"@_refuse"$N$);
        END LOOP;
    END LOOP;
END
$BODY$;

SELECT "@_protect"('@_steps', 'thread', '', false);
SELECT "@_fence"('n', 9);
INSERT INTO @_steps VALUES ('n', 1), ('never fenced', 1);
