package sqlstore

// Every statement that the store sends is in this file. {Braces} are filled in
// once, from the dialect and the options. :Colons are bound parameters.

// raiseSQL makes the name's row if there is none, locks it, and lifts its fence
// to :token unless it is higher. With token 0 it lifts nothing.
const raiseSQL = `
	INSERT INTO {checkpoints} (name, format, fence, fence_until, recent)
	VALUES (:name, {format}, :token, {fenceUntil}, {empty})
	{onFence}`

// guardPostgresSQL is raiseSQL by way of fencepost_raise, which ends a frozen
// predecessor, and gives the transaction its token. It selects the fence.
const guardPostgresSQL = `
	SELECT {raise}(:name, :token, :lift = 1, {fenceUntil}, :waited, :left)
	WHERE CASE WHEN :limit = 0 THEN true ELSE set_config('fencepost.idle_limit_ms', CAST(:limit AS text), true) <> '' END`

// plainGuardPostgresSQL is raiseSQL for a transaction in a database that lacks
// the functions. No successor can end it there, so it has an idle limit, unless
// it has a stricter one. If it passes, it leaves its token for protected tables.
const plainGuardPostgresSQL = `
	INSERT INTO {checkpoints} (name, format, fence, fence_until, recent)
	SELECT :name, {format}, :token, {fenceUntil}, {empty}
	FROM (
		SELECT count(set_config(setting, CAST(LEAST(:limit, NULLIF(milliseconds, 0)) AS text), true))
		FROM (VALUES
			('idle_in_transaction_session_timeout', CAST(1000 * date_part('epoch',
				CAST(current_setting('idle_in_transaction_session_timeout') AS interval)) AS bigint)),
			('tcp_user_timeout', CAST(current_setting('tcp_user_timeout') AS bigint)),
			('fencepost.idle_limit_ms', 0)
		) AS present (setting, milliseconds)
	) AS limited (n)
	WHERE n > 0
	{onFence}
	RETURNING CASE WHEN fence > 0 THEN length(set_config('fencepost.tokens',
		concat(',', encode(name, 'hex'), '=', fence, current_setting('fencepost.tokens', true)), true)) END`

const retirePostgresSQL = `SELECT {retire}(convert_from(:name, 'UTF8'))`

// mayWrite is S1, S3, S4 and S10. Each write that passes it changes the version, so
// counting changed rows, as MySQL does, is the same as counting matched ones.
const mayWrite = `name = :name AND fence BETWEEN :least AND :token AND version = :expect AND format = {format} AND {keyIsNew}`

// In MySQL an assignment sees the ones before it, so oldest comes first.
const saveSQL = `
	UPDATE {checkpoints} SET
		oldest = CASE WHEN data_until > {now} THEN {nextOldest} ELSE :expect + 1 END,
		fence = :token, version = :expect + 1, token = :token, saved_at = {now},
		data_until = {dataUntil}, fence_until = {savedFenceUntil}, recent = {remember}, data = :data
	WHERE {mayTrim} ` + mayWrite

const deleteSQL = `
	UPDATE {checkpoints} SET
		oldest = :expect + 2,
		fence = :token, version = :expect + 1, token = 0, saved_at = 0,
		data_until = 0, fence_until = {fenceUntil}, recent = {remember}, data = NULL
	WHERE ` + mayWrite

// copySQL puts the checkpoint that is about to be replaced into the history.
// The copy is not read until the version has moved past it.
const copySQL = `
	INSERT INTO {history} (name, version, format, token, saved_at, data)
	SELECT name, version, format, token, saved_at, data FROM {checkpoints} AS c
	WHERE data_until > 0 AND ` + mayWrite + `
	{onCopy}`

// trimSQL removes copies that are dead already.
const trimSQL = `
	DELETE FROM {history}
	WHERE name = :name AND version < (SELECT oldest FROM {checkpoints} WHERE name = :name AND format = {format})`

// saveAllPostgresSQL is copySQL, saveSQL and trimSQL in one commit. All parts
// share a snapshot, so c is the row as it was before the save.
const saveAllPostgresSQL = `
	WITH saved AS (` + saveSQL + ` RETURNING oldest),
	copied AS (
		INSERT INTO {history} (name, version, format, token, saved_at, data)
		SELECT name, version, format, token, saved_at, data FROM {checkpoints} AS c, saved
		WHERE name = :name AND version >= saved.oldest
		{onCopy}
	),
	trimmed AS (DELETE FROM {history} USING saved WHERE name = :name AND version < saved.oldest)
	SELECT 1 FROM saved`

const stateSQL = `SELECT format, fence, version, recent, oldest < version AND data_until > {now} FROM {checkpoints} WHERE name = :name`

const lockedStateSQL = stateSQL + ` {latest}`

const getSQL = `
	SELECT format, fence, version, data_until > {now}, token, saved_at, CASE WHEN data_until > {now} THEN data END
	FROM {checkpoints} WHERE name = :name`

// historySQL is one statement, so that it sees both tables at one moment. A row
// of another format is always selected, so that it can be refused.
const historySQL = `
	SELECT format, fence, version, 1 = 1, token, saved_at, CASE WHEN :withData = 1 THEN data END
	FROM {checkpoints}
	WHERE name = :name AND (format <> {format} OR data_until > {now} AND version < :before)
	UNION ALL
	SELECT * FROM (
		SELECT h.format, c.fence, h.version, 1 = 1 AS live, h.token, h.saved_at, CASE WHEN :withData = 1 THEN h.data END AS data
		FROM {checkpoints} AS c JOIN {history} AS h ON h.name = c.name
		WHERE c.name = :name AND c.data_until > {now}
			AND h.version >= c.oldest AND h.version < c.version AND h.version < :before
		ORDER BY h.version DESC LIMIT :limit
	) AS earlier
	ORDER BY version DESC LIMIT :limit`

const namesSQL = `
	SELECT name, format FROM {checkpoints}
	WHERE name >= :name AND (format <> {format} OR data_until > {now})
	ORDER BY name LIMIT :limit`

// isMarker says that h is the row by which a protected table keeps c's fence.
const isMarker = `h.name = c.name AND h.version = 9223372036854775807`

// retiredLongAgo says that the marker no longer does: see fencepost_retire.
const retiredLongAgo = `h.token = c.fence AND h.saved_at BETWEEN 1 AND {retiredBefore}`

// sweepableSQL finds the names that one of the statements below would change.
const sweepableSQL = `
	SELECT name, format FROM {checkpoints} AS c
	WHERE name >= :name AND format = {format} AND (
		data_until BETWEEN 1 AND {now}
		OR fence_until <= {now} AND NOT EXISTS (SELECT 1 FROM {history} AS h WHERE ` + isMarker + ` AND NOT (` + retiredLongAgo + `))
		OR (SELECT min(h.version) FROM {history} AS h WHERE h.name = c.name) < c.oldest)
	ORDER BY name LIMIT :limit`

const expireSQL = `
	UPDATE {checkpoints} SET oldest = version + 1, token = 0, saved_at = 0, data_until = 0, data = NULL
	WHERE name = :name AND format = {format} AND data_until BETWEEN 1 AND {now}`

const forgetSQL = `
	DELETE FROM {checkpoints}
	WHERE name = :name AND format = {format} AND data_until = 0 AND fence_until <= {now}
		AND NOT EXISTS (SELECT 1 FROM {history} AS h WHERE h.name = :name)`

// forgetRetiredPostgresSQL starts from the name's row, so that it waits for a
// writer, and then finds fence_until changed.
const forgetRetiredPostgresSQL = `
	WITH forgotten AS (
		DELETE FROM {checkpoints} AS c
		WHERE name = :name AND format = {format} AND data_until = 0 AND fence_until <= {now}
			AND EXISTS (SELECT 1 FROM {history} AS h WHERE ` + isMarker + ` AND ` + retiredLongAgo + `)
		RETURNING name)
	DELETE FROM {history} WHERE name = :name AND EXISTS (SELECT 1 FROM forgotten)`

// probeSQL fails unless both tables are there with every column.
const probeSQL = `
	SELECT count(*) FROM (
		SELECT c.name, c.format, c.fence, c.version, c.token, c.saved_at, c.oldest, c.data_until, c.fence_until, c.recent, c.data,
			h.name AS h1, h.version AS h2, h.format AS h3, h.token AS h4, h.saved_at AS h5, h.data AS h6
		FROM {checkpoints} AS c, {history} AS h WHERE 1 = 0
	) AS nothing_at_all`

// touchSQL changes nothing, but its commit waits for standbys like any other.
const touchSQL = `UPDATE {checkpoints} SET fence = fence WHERE name = :name`

// writeMarkPostgresSQL reads the id of the last transaction that wrote the row.
const writeMarkPostgresSQL = `SELECT coalesce(max(CAST(CAST(xmin AS text) AS bigint)), 0) FROM {checkpoints} WHERE name = :name`

const endFrozenPostgresSQL = `SELECT count(*) FILTER (WHERE {evict}(:name, pid)) FROM {predecessors}(:name, :token, :limit) AS pid`

// These end their own session, so that no pool or pooler lends it out again.
const (
	hangUpPostgresSQL = `SELECT pg_terminate_backend(pg_backend_pid())`
	// A failed transaction runs nothing. Chaining leaves the caller inside one whatever happens.
	hangUpPostgresTxSQL = `ROLLBACK AND CHAIN; ` + hangUpPostgresSQL
	hangUpMySQLSQL      = `KILL CONNECTION_ID()`
)

const mysqlSessionSQL = `SELECT @@autocommit, @@max_allowed_packet`

const sqliteReloadSQL = `SELECT count(*) FROM sqlite_master`
