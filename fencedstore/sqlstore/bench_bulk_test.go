package sqlstore_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/fencepost/fencepost/fencedstore"
)

// BenchmarkBulk inserts 40,000 rows in one statement, interleaved over the names,
// into a protected table and a plain one in turns. The times include the commit.
func BenchmarkBulk(b *testing.B) {
	const rows = 40_000
	for _, token := range []int64{7, 0} {
		for _, names := range []int{10, 100, 1000, 10_000} {
			b.Run(fmt.Sprintf("token=%d/names=%d", token, names), func(b *testing.B) {
				f := protected(b)
				f.exec(b, f.db, "CREATE TABLE @_plain (LIKE @_steps)")
				if token > 0 {
					f.exec(b, f.db, fmt.Sprintf("SELECT count(@_fence(i::text, %d)) FROM generate_series(0, %d) AS i", token, names))
				}
				spent := map[string]time.Duration{}
				for b.Loop() {
					for _, table := range []string{"plain", "steps"} {
						start := time.Now()
						ok(b, f.write(b, 0, token, fmt.Sprintf("INSERT INTO @_%s SELECT i %% %d, i FROM generate_series(1, %d) AS i", table, names, rows)))
						spent[table] += time.Since(start)
					}
				}
				b.ReportMetric(0, "ns/op")
				b.ReportMetric(float64(spent["plain"].Microseconds())/float64(b.N*rows), "plain-µs/row")
				b.ReportMetric(float64(spent["steps"].Microseconds())/float64(b.N*rows), "protected-µs/row")
			})
		}
	}
}

// BenchmarkGuards guards that many names in one transaction.
func BenchmarkGuards(b *testing.B) {
	for _, names := range []int{1, 10, 3000, 10_000} {
		b.Run(fmt.Sprint("names=", names), func(b *testing.B) {
			f := postgres.fixture(b, fencedstore.Options{})
			for token := int64(1); b.Loop(); token++ {
				tx := f.begin(b, 0)
				for i := range names {
					ok(b, f.Guard(b.Context(), tx, fencedstore.Static(fmt.Sprint(i), token)))
				}
				ok(b, tx.Commit())
			}
			b.ReportMetric(float64(b.Elapsed().Microseconds())/float64(b.N*names), "µs/guard")
		})
	}
}
