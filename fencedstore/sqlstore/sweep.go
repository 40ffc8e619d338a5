package sqlstore

import (
	"context"
	"fmt"
)

// Sweep frees what retention no longer keeps: checkpoints past KeepFor, which
// are hidden already, and fences past FenceFor, which hold until it runs. It
// returns the number of names from which it removed something, even with an
// error. The fence of a name that a protected table has used stays until FenceFor
// after the name is retired: see [Store.Retire].
//
// Call it now and then. It may run beside writers and other sweeps. It reads
// through the table of names, and locks one name at a time.
func (s *Store) Sweep(ctx context.Context) (names int64, err error) {
	if err := s.pool.checkSession(ctx, 0); err != nil {
		return 0, fmt.Errorf("sqlstore: sweep: %w", err)
	}
	for name, err := range s.walk(ctx, s.sql.sweepable, "") {
		if err != nil {
			return names, fmt.Errorf("sqlstore: sweep: %w", err)
		}
		rows, err := s.sweep(ctx, name)
		names += min(rows, 1)
		if err != nil {
			return names, fmt.Errorf("sqlstore: sweep %q: %w", name, err)
		}
	}
	return names, nil
}

// sweep returns how many rows it changed. Each statement checks its own
// condition, so a name that has been written since it was listed is left alone.
func (s *Store) sweep(ctx context.Context, name string) (total int64, err error) {
	for _, stmt := range s.sql.sweep {
		rows, err := s.pool.exec(ctx, stmt, &values{name: name})
		if err != nil {
			return total, err
		}
		total += rows
	}
	return total, nil
}
