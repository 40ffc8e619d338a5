package sqlstore

import (
	"cmp"
	"context"

	"github.com/fencepost/fencepost/fencedstore/internal/contract"
)

// This file is for programs such as leasectl, which hold a lease for a writer
// that runs in another process. Its methods need PostgreSQL.

// WriteMark returns a number that changes whenever a transaction commits under
// name: one that writes a protected table, or a save. So it shows that a writer
// is making progress. It is 0 for a name that has no fence.
func (s *Store) WriteMark(ctx context.Context, name string) (mark int64, err error) {
	if err = cmp.Or(s.needPostgres(), contract.CheckName(name)); err == nil {
		err = s.pool.scan(ctx, s.sql.writeMark, &values{name: name}, &mark)
	}
	return mark, wrap("read the write mark", err)
}

// EndFrozenWriter ends each session that is writing under name with a lower
// token, and has started no statement for the store's idle limit, or 10 seconds.
// The store's own calls do that when they are kept waiting, so it is for a
// successor whose fence was raised in some other way.
//
// The store's role must be the writer's, or have pg_read_all_stats and
// pg_signal_backend.
func (s *Store) EndFrozenWriter(ctx context.Context, name string, token int64) (ended bool, err error) {
	var sessions int64
	if err = cmp.Or(s.needPostgres(), contract.CheckFence(name, token)); err == nil {
		err = s.pool.scan(ctx, s.sql.endFrozen, &values{name: name, token: token, limit: cmp.Or(s.idleLimit, frozenAfter).Milliseconds()}, &sessions)
	}
	return sessions > 0, wrap("end a frozen writer", err)
}
