package sqlstore_test

import (
	"testing"

	"github.com/fencepost/fencepost/fencedstore"
	"github.com/fencepost/fencepost/fencedstore/sqlstore"
	"github.com/fencepost/fencepost/fencedstore/storetest"
)

func conform(t *testing.T, e *engine, settings ...string) {
	db := e.open(t, e.dsn(t, settings...))
	storetest.Run(t, func(t *testing.T, opts fencedstore.Options) fencedstore.Store {
		db := db
		if e == sqlite { // it has one writer at a time, which parallel tests would queue for
			db = e.open(t, e.dsn(t, settings...))
		}
		s, err := sqlstore.New(db, e.dialect, opts)
		ok(t, err)
		ok(t, s.Migrate(t.Context()))
		return s
	})
}

func TestConformance(t *testing.T) {
	on(t, engines, func(t *testing.T, e *engine) { conform(t, e) })
}

// Each of these settings changes how a statement is sent, run or counted.
func TestConformanceWithOtherSettings(t *testing.T) {
	on(t, engines, func(t *testing.T, e *engine) {
		conform(t, e, map[*engine][]string{
			postgres: {"default_query_exec_mode=exec", "default_transaction_isolation=repeatable%20read", "timezone=Asia/Tokyo"},
			mariadb:  {"interpolateParams=true", "maxAllowedPacket=0", "clientFoundRows=true", "time_zone='%2B09:00'", "sql_mode='ANSI,NO_BACKSLASH_ESCAPES'"},
			sqlite:   {"_pragma=busy_timeout(10000)", "_pragma=encoding('UTF-16')", "_pragma=journal_mode(wal)"},
		}[e]...)
	})
}
