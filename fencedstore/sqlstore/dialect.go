package sqlstore

import (
	_ "embed"
	"fmt"

	"github.com/fencepost/fencepost/fencedstore/internal/contract"
)

// Dialect is a kind of database.
type Dialect int

// The dialects.
const (
	Postgres Dialect = iota + 1
	MySQL            // and MariaDB
	SQLite
)

// String returns "postgres", "mysql" or "sqlite".
func (d Dialect) String() string {
	switch d {
	case Postgres:
		return "postgres"
	case MySQL:
		return "mysql"
	case SQLite:
		return "sqlite"
	}
	return fmt.Sprintf("Dialect(%d)", int(d))
}

// syntax is a dialect's words for the pieces that statements are made of.
type syntax struct {
	schema   string
	quote    string
	now      string // microseconds since 1970, whatever the session's time zone
	greatest string
	keyIsNew string
	remember string // recent, with :entry in front
	latest   string // makes a read see the newest row, not the transaction's snapshot
	// onFence and onCopy finish an INSERT whose row exists already.
	onFence, onCopy string
}

var (
	//go:embed schema/postgres.sql
	postgresSchema string
	//go:embed schema/mysql.sql
	mysqlSchema string
	//go:embed schema/sqlite.sql
	sqliteSchema string
)

const (
	onFenceConflict = `ON CONFLICT (name) DO UPDATE
		SET fence = excluded.fence, fence_until = {greatest}({checkpoints}.fence_until, excluded.fence_until)
		WHERE {checkpoints}.fence <= excluded.fence AND {checkpoints}.format = {format}`
	onCopyConflict = `ON CONFLICT (name, version) DO UPDATE
		SET format = excluded.format, token = excluded.token, saved_at = excluded.saved_at, data = excluded.data`
)

func (d Dialect) syntax() (syntax, error) {
	switch d {
	case Postgres:
		return syntax{
			schema:   postgresSchema,
			quote:    `"`,
			now:      `CAST(date_part('epoch', statement_timestamp()) * 1000000 AS bigint)`,
			greatest: `GREATEST`,
			keyIsNew: `position(:key IN recent) = 0`,
			remember: `substr(:entry || recent, 1, {window})`,
			onFence:  onFenceConflict,
			onCopy:   onCopyConflict,
		}, nil
	case MySQL:
		return syntax{
			schema:   mysqlSchema,
			quote:    "`",
			now:      `TIMESTAMPDIFF(MICROSECOND, '1970-01-01 00:00:00', UTC_TIMESTAMP(6))`,
			greatest: `GREATEST`,
			keyIsNew: `LOCATE(CAST(:key AS BINARY), recent) = 0`,
			remember: `LEFT(CONCAT(CAST(:entry AS BINARY), recent), {window})`,
			latest:   `FOR UPDATE`,
			// Assignments see the ones before them, so the fence moves last.
			onFence: `ON DUPLICATE KEY UPDATE
				fence_until = IF(fence <= :token AND format = {format}, GREATEST(fence_until, {fenceUntil}), fence_until),
				fence = IF(fence <= :token AND format = {format}, :token, fence)`,
			onCopy: `ON DUPLICATE KEY UPDATE format = c.format, token = c.token, saved_at = c.saved_at, data = c.data`,
		}, nil
	case SQLite:
		return syntax{
			schema:   sqliteSchema,
			quote:    `"`,
			now:      `(CAST(round((julianday('now') - 2440587.5) * 86400000) AS INTEGER) * 1000)`,
			greatest: `max`,
			keyIsNew: `instr(recent, :key) = 0`,
			remember: `substr(CAST(:entry || recent AS BLOB), 1, {window})`,
			onFence:  onFenceConflict,
			onCopy:   onCopyConflict,
		}, nil
	}
	return syntax{}, contract.Invalid("the dialect is %v: it must be Postgres, MySQL or SQLite", d)
}
