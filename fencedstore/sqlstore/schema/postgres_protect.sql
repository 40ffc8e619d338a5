-- Puts the triggers of postgres_fence.sql on a table, and takes them off.

-- Tables are listed by name, so that one which was dropped and made again is
-- known to have lost its triggers.
CREATE TABLE IF NOT EXISTS "fencepost_protected" (
    table_schema text    NOT NULL,
    table_name   text    NOT NULL,
    column_name  text    NOT NULL,
    name_prefix  text    NOT NULL,
    is_strict    boolean NOT NULL,
    PRIMARY KEY (table_schema, table_name)
);

-- A data-only restore must neither fail on the list, nor make it disagree with the triggers.
CREATE OR REPLACE FUNCTION "fencepost_unlisted"() RETURNS trigger
LANGUAGE plpgsql AS $BODY$
DECLARE
    listed boolean;
BEGIN
    EXECUTE format('SELECT true FROM %s WHERE table_schema = $1 AND table_name = $2', TG_RELID::regclass)
    INTO listed USING NEW.table_schema, NEW.table_name;
    RETURN CASE WHEN listed THEN NULL ELSE NEW END;
END
$BODY$;

IF NOT EXISTS (SELECT FROM pg_trigger WHERE tgrelid = $N$"fencepost_protected"$N$::regclass AND tgfoid = to_regproc($N$"fencepost_unlisted"$N$)) THEN
    CREATE TRIGGER "fencepost_unlisted" BEFORE INSERT ON "fencepost_protected" FOR EACH ROW EXECUTE FUNCTION "fencepost_unlisted"();
END IF;

-- Finds TABLE or SCHEMA.TABLE, spelt as it is or as PostgreSQL quotes it. NULL
-- means that there is none.
CREATE OR REPLACE FUNCTION "fencepost_find"(wanted text) RETURNS regclass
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

-- A table, then its partitions and the tables that inherit from it.
CREATE OR REPLACE FUNCTION "fencepost_family"(root regclass) RETURNS SETOF regclass
LANGUAGE sql STABLE AS $BODY$
    WITH RECURSIVE family (member, depth) AS (
        SELECT root::oid, 0
        UNION SELECT inhrelid, depth + 1 FROM pg_inherits JOIN family ON inhparent = member)
    SELECT member::regclass FROM family GROUP BY member ORDER BY max(depth)
$BODY$;

-- Says which writes to a table would meet no trigger. NULL means none.
CREATE OR REPLACE FUNCTION "fencepost_gaps"(root regclass) RETURNS text
LANGUAGE sql STABLE AS $BODY$
    SELECT string_agg(format('%s on %s', event, member), ', ')
    FROM "fencepost_family"(root) AS member,
        (VALUES ('INSERT', 5), ('UPDATE', 17), ('DELETE', 9), ('TRUNCATE', 34)) AS needed (event, tgtype)
    WHERE NOT "fencepost_armed"() OR NOT EXISTS (
        SELECT FROM pg_trigger t
        WHERE t.tgrelid = member AND t.tgtype = needed.tgtype AND t.tgenabled IN ('O', 'A')
            AND t.tgfoid = to_regproc($N$"fencepost_refuse"$N$))
$BODY$;

-- Our triggers on a table's family, but for those that a partition has from its parent.
CREATE OR REPLACE FUNCTION "fencepost_triggers"(root regclass) RETURNS TABLE (member regclass, trigger_name name, before_insert boolean, on_partition boolean, enabled boolean)
LANGUAGE sql STABLE AS $BODY$
    SELECT member, tgname, tgtype = 7, tgtype <> 34 AND relispartition AND member <> root, tgenabled <> 'D'
    FROM "fencepost_family"(root) AS member JOIN pg_trigger ON tgrelid = member JOIN pg_class c ON c.oid = member
    WHERE tgfoid = to_regproc($N$"fencepost_refuse"$N$) AND tgparentid = 0
$BODY$;

-- The protected table of which member is a partition, or NULL.
CREATE OR REPLACE FUNCTION "fencepost_parent"(member regclass) RETURNS regclass
LANGUAGE sql STABLE AS $BODY$
    SELECT relid FROM pg_partition_ancestors(member) JOIN pg_trigger ON tgrelid = relid
    WHERE relid <> member AND tgfoid = to_regproc($N$"fencepost_refuse"$N$) AND tgparentid = 0 AND tgtype <> 34 LIMIT 1
$BODY$;

-- Locks a table. Its users queue behind a lock that waits, so each wait is
-- short at first, and is followed by as long a pause.
CREATE OR REPLACE FUNCTION "fencepost_seize"(root regclass, lock_mode text) RETURNS void
LANGUAGE plpgsql AS $BODY$
DECLARE
    callers_timeout CONSTANT bigint := "fencepost_timeout"('lock_timeout');
    wait_ms bigint := 200;
BEGIN
    LOOP
        BEGIN
            PERFORM set_config('lock_timeout', coalesce(callers_timeout, wait_ms)::text, true);
            EXECUTE format('LOCK TABLE %s IN %s MODE', root, lock_mode);
            PERFORM set_config('lock_timeout', coalesce(callers_timeout, 0)::text, true);
            RETURN;
        EXCEPTION WHEN lock_not_available THEN
            IF callers_timeout > 0 THEN
                RAISE;
            END IF;
            PERFORM pg_sleep(wait_ms / 1000.0);
            wait_ms := 2 * wait_ms;
        END;
    END LOOP;
END
$BODY$;

-- The first version of these functions also made a BEFORE INSERT trigger, which
-- takes an upsert's unused default for a name. Dropping it would hold up readers.
CREATE OR REPLACE FUNCTION "fencepost_refresh"(root regclass) RETURNS void
LANGUAGE plpgsql AS $BODY$
DECLARE
    t record;
BEGIN
    FOR t IN SELECT * FROM "fencepost_triggers"(root) WHERE before_insert AND enabled LOOP
        PERFORM "fencepost_seize"(root, 'SHARE ROW EXCLUSIVE');
        EXECUTE format('ALTER TABLE %s DISABLE TRIGGER %I', t.member, t.trigger_name);
    END LOOP;
END
$BODY$;

CREATE OR REPLACE FUNCTION "fencepost_unprotect"(wanted text) RETURNS void
LANGUAGE plpgsql AS $BODY$
DECLARE
    root CONSTANT regclass := "fencepost_find"(wanted);
    t record;
BEGIN
    LOCK TABLE "fencepost_protected" IN SHARE ROW EXCLUSIVE MODE;
    IF root IS NULL THEN -- it may have been dropped while it was protected
        DELETE FROM "fencepost_protected"
        WHERE wanted IN (table_schema || '.' || table_name, format('%I.%I', table_schema, table_name))
            OR wanted = table_name AND table_schema = ANY (current_schemas(false));
        IF NOT FOUND THEN
            RAISE invalid_parameter_value USING MESSAGE = format('fencepost: there is no table %L', wanted);
        END IF;
        RETURN;
    ELSIF "fencepost_parent"(root) IS NOT NULL THEN
        RAISE invalid_parameter_value USING MESSAGE = format('fencepost: %s is protected as a partition of %s: unprotect that', root, "fencepost_parent"(root));
    END IF;
    FOR t IN SELECT * FROM "fencepost_triggers"(root) LOOP
        PERFORM "fencepost_seize"(root, 'ACCESS EXCLUSIVE');
        EXECUTE format('DROP TRIGGER %I ON %s', t.trigger_name, t.member);
    END LOOP;
    PERFORM "fencepost_unlist"(root);
END
$BODY$;

-- Takes a table's family off the list, also as it was before its schema was renamed.
CREATE OR REPLACE FUNCTION "fencepost_unlist"(root regclass) RETURNS void
LANGUAGE sql AS $BODY$
    DELETE FROM "fencepost_protected" USING "fencepost_family"(root) AS member JOIN pg_class c ON c.oid = member
    WHERE table_name = c.relname AND coalesce(to_regnamespace(quote_ident(table_schema)), c.relnamespace) = c.relnamespace
$BODY$;

-- A new partition gets its parent's row triggers, but not the one for TRUNCATE.
-- An event trigger adds that, if the caller may make one, as a superuser may. Its
-- function runs in everyone's DDL, so it is the caller's own and calls none of ours.
CREATE OR REPLACE FUNCTION "fencepost_watch"(trigger_name text) RETURNS void
LANGUAGE plpgsql AS $BODY$
DECLARE
    watcher CONSTANT text := pronamespace::regnamespace || '.' || $N$"fencepost_partitions"$N$ FROM pg_proc WHERE oid = to_regproc($N$"fencepost_refuse"$N$);
BEGIN
    IF EXISTS (SELECT FROM pg_event_trigger WHERE evtfoid = to_regproc(watcher)) THEN
        RETURN;
    ELSIF to_regproc(watcher) IS NOT NULL THEN
        EXECUTE 'DROP FUNCTION ' || watcher;
    END IF;
    EXECUTE format('CREATE FUNCTION %s() RETURNS event_trigger LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET jit = off AS %L', watcher, format($WATCHER$
        DECLARE
            ours CONSTANT name := %L;
            t record;
        BEGIN
            FOR t IN WITH RECURSIVE family (member, refuse) AS (
                SELECT objid, tgfoid FROM pg_event_trigger_ddl_commands() LEFT JOIN pg_inherits ON inhrelid = objid
                JOIN pg_trigger ON tgrelid IN (objid, inhparent) AND tgname = ours WHERE classid = 'pg_class'::regclass
                UNION SELECT inhrelid, refuse FROM family JOIN pg_inherits ON inhparent = member)
                SELECT member::regclass, refuse::regproc FROM family JOIN pg_class c ON c.oid = member JOIN pg_proc p ON p.oid = refuse
                WHERE relispartition AND relkind IN ('r', 'p') AND has_table_privilege(member, 'TRIGGER') AND has_schema_privilege(pronamespace, 'USAGE')
                    AND NOT EXISTS (SELECT FROM pg_trigger WHERE tgrelid = member AND tgname = ours)
            LOOP
                EXECUTE format('CREATE TRIGGER %%I BEFORE TRUNCATE ON %%s EXECUTE FUNCTION %%s()', ours, t.member, t.refuse);
            END LOOP;
        END $WATCHER$, trigger_name));
    EXECUTE format('CREATE EVENT TRIGGER %I ON ddl_command_end WHEN TAG IN (''CREATE TABLE'', ''ALTER TABLE'') EXECUTE FUNCTION %s()',
        (parse_ident(watcher))[2] || '_' || to_regproc(watcher)::oid, watcher);
EXCEPTION WHEN insufficient_privilege OR unique_violation OR duplicate_function THEN -- the last two mean that a rival has made it
END
$BODY$;

-- Refuses a protection that cannot be made. Otherwise it returns the table to
-- protect, which for a partition of a protected table is that table.
CREATE OR REPLACE FUNCTION "fencepost_vet"(wanted text, name_column text, prefix text, needs_token boolean) RETURNS regclass
LANGUAGE plpgsql AS $BODY$
DECLARE
    root CONSTANT regclass := "fencepost_find"(wanted);
    parent CONSTANT regclass := "fencepost_parent"(root);
    problem text;
BEGIN
    IF root IS NULL THEN
        problem := format('there is no table %L: make it first, or give its schema', wanted);
    ELSIF NOT EXISTS (SELECT FROM pg_attribute WHERE attrelid = root AND attname::text = name_column AND attnum > 0 AND NOT attisdropped) THEN
        problem := format('%s has no column %L', root, name_column);
    ELSIF root IN ($N$"fencepost_checkpoints"$N$::regclass, $N$"fencepost_history"$N$::regclass,
            $N$"fencepost_protected"$N$::regclass, $N$"fencepost_uncommitted"$N$::regclass) THEN
        problem := format('%s is a table of the store itself', root);
    ELSIF parent IS NOT NULL AND NOT EXISTS (
        SELECT FROM "fencepost_protected" p JOIN pg_class c ON c.oid = parent JOIN pg_namespace n ON n.oid = c.relnamespace
        WHERE p = (n.nspname::text COLLATE "default", c.relname::text COLLATE "default", name_column, prefix, needs_token)::"fencepost_protected")
    THEN
        problem := format('%s is a partition of %s, which is protected with other settings: protect that', root, parent);
    ELSE
        RETURN coalesce(parent, root);
    END IF;
    RAISE invalid_parameter_value USING MESSAGE = 'fencepost: ' || problem;
END
$BODY$;

CREATE OR REPLACE FUNCTION "fencepost_protect"(wanted text, name_column text, prefix text DEFAULT '', needs_token boolean DEFAULT false) RETURNS void
LANGUAGE plpgsql AS $BODY$
DECLARE
    root CONSTANT regclass := "fencepost_vet"(wanted, name_column, prefix, needs_token);
    ours CONSTANT text := (parse_ident($N$"fencepost_admit"$N$))[1];
    -- Replacing a trigger holds up no reader. Dropping one does.
    verb CONSTANT text := CASE WHEN current_setting('server_version_num')::int >= 140000 THEN 'CREATE OR REPLACE' ELSE 'CREATE' END;
    listing "fencepost_protected";
    member regclass;
    only_stricter boolean;
    old_admitted text;
    new_admitted text;
    t record;
BEGIN
    SELECT n.nspname, c.relname, name_column, prefix, needs_token INTO listing
    FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace WHERE c.oid = root;
    PERFORM "fencepost_refresh"(root);
    PERFORM "fencepost_watch"(ours || '_truncate') FROM pg_class WHERE oid = root AND relkind = 'p';
    IF "fencepost_gaps"(root) IS NULL AND EXISTS (SELECT FROM "fencepost_protected" p WHERE p = listing) THEN
        RETURN; -- without a lock that would hold up its writers
    END IF;
    LOCK TABLE "fencepost_protected" IN SHARE ROW EXCLUSIVE MODE;
    -- A disabled trigger can stay if, enabled again, it would refuse no more than the others.
    only_stricter := needs_token AND EXISTS (SELECT FROM "fencepost_protected" p
        WHERE (p.table_schema, p.table_name, p.column_name, p.name_prefix) = (listing.table_schema, listing.table_name, name_column, prefix));
    IF EXISTS (SELECT FROM "fencepost_triggers"(root)
        WHERE verb = 'CREATE' OR on_partition OR CASE WHEN before_insert THEN NOT only_stricter ELSE NOT starts_with(trigger_name, ours) END)
    THEN
        PERFORM "fencepost_unprotect"(format('%I.%I', listing.table_schema, listing.table_name));
    END IF;
    PERFORM "fencepost_seize"(root, 'SHARE ROW EXCLUSIVE'), "fencepost_unlist"(root);
    INSERT INTO "fencepost_protected" SELECT listing.*;

    -- The check is the trigger's condition, where the column is read directly:
    -- a trigger function could reach it only by copying the whole row.
    SELECT max(call) FILTER (WHERE side = 'OLD'), max(call) FILTER (WHERE side = 'NEW') INTO old_admitted, new_admitted
    FROM pg_attribute, unnest(ARRAY['OLD', 'NEW']) AS side, format(
        CASE WHEN atttypid = 'bytea'::regtype
            THEN '%s(convert_to(%L, ''UTF8'') || %s.%I, %L)'
            ELSE '%s(convert_to(%L || %s.%I::text, ''UTF8''), %L)' END,
        $N$"fencepost_admit"$N$, prefix, side, name_column, needs_token) AS call
    WHERE attrelid = root AND attname::text = name_column;

    FOR member IN SELECT "fencepost_family"(root) LOOP
        EXECUTE format('%s TRIGGER %I BEFORE TRUNCATE ON %s EXECUTE FUNCTION %s()', verb, ours || '_truncate', member, $N$"fencepost_refuse"$N$);
        -- A partition gets its row triggers from its parent.
        CONTINUE WHEN member <> root AND (SELECT relispartition FROM pg_class WHERE oid = member);
        -- AFTER sees the row as it is stored, whatever defaults, conflicts and other triggers made of it.
        FOR t IN SELECT * FROM (VALUES
            ('insert', new_admitted), ('update', old_admitted || ' AND ' || new_admitted), ('delete', old_admitted)
        ) AS triggers (event, admitted) LOOP
            EXECUTE format('%s TRIGGER %I AFTER %s ON %s FOR EACH ROW WHEN (NOT (%s)) EXECUTE FUNCTION %s()',
                verb, ours || '_' || t.event, t.event, member, t.admitted, $N$"fencepost_refuse"$N$);
        END LOOP;
    END LOOP;
END
$BODY$;
