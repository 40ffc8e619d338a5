package sqlstore

import (
	"context"
	"database/sql/driver"
	"errors"
	"fmt"
	"io"
	"net"
	"regexp"
	"slices"
	"strings"

	"github.com/fencepost/fencepost/fencedstore/internal/contract"
)

// A fault is what a driver's error says about the statement that caused it.
type fault int

// With no driver imported, errors are known by their methods or their text. One
// that is not recognised proves nothing, so a mistake here errs on the safe side.
const (
	// The statement may have committed.
	foreign      fault = iota // from no server: a driver's own, or a credentials provider's
	unrecognised              // from a server or a proxy, with a code that we do not know
	broken                    // the connection or the server went away

	// The statement did not commit.
	contended // it lost a race, and can be sent again at once
	passing   // it may succeed later
	readOnly  // it may succeed on a new connection
	rejected  // it will fail again
	noTable
	noFunction
	noColumn
	duplicate
	unprepared    // the session lacks a prepared statement that the driver thinks it has
	preparedTwice // or the reverse
)

func (f fault) mayHaveCommitted() bool { return f == foreign || f == unrecognised || f == broken }

func (f fault) mayPass() bool {
	return f == unrecognised || f == broken || f == contended || f == passing || f == readOnly
}

const poolerAdvice = "behind a pooler, add default_query_exec_mode=exec to pgx's URL, or binary_parameters=yes to lib/pq's"

// explain adds to a driver's error what the caller can do about it.
func explain(ctx context.Context, err error) error {
	switch f := classify(err); {
	case ctx.Err() != nil && errors.Is(err, ctx.Err()):
		return err
	case ctx.Err() != nil:
		return fmt.Errorf("%w: %w", ctx.Err(), err)
	case f == noTable:
		return fmt.Errorf("the store's tables are missing: call Migrate: %w", err)
	case f == noFunction:
		return fmt.Errorf("the store's functions are missing or out of date: call Migrate, or run 'leasectl sql migrate': %w", err)
	case f == unprepared:
		return contract.Unavailable(fmt.Errorf("%w (%s)", err, poolerAdvice))
	case f == preparedTwice:
		return fmt.Errorf("%w (%s)", err, poolerAdvice)
	case f.mayPass():
		return contract.Unavailable(err)
	}
	return err
}

// mysqlNumber matches go-sql-driver/mysql's errors, which have no methods.
var mysqlNumber = regexp.MustCompile(`(?:^|: )Error (\d{4,5})\b`)

func classify(err error) fault {
	var (
		postgres interface{ SQLState() string } // pgx and lib/pq
		sqlite   interface{ Code() int }        // modernc
	)
	text := err.Error()
	if errors.As(err, &postgres) {
		return classifyPostgres(postgres.SQLState(), text)
	}
	if match := mysqlNumber.FindStringSubmatch(text); match != nil {
		return classifyMySQL(match[1])
	}
	switch {
	// SQLite's own words, which all its drivers pass on.
	case mentions(text, "no such table"):
		return noTable
	case mentions(text, "no such column"):
		return noColumn
	case mentions(text, "database is locked", "table is locked"):
		return contended
	case mentions(text, "attempt to write a readonly database", "unable to open database file", "access permission denied",
		"file is not a database", "string or blob too big", "constraint failed"):
		return rejected
	case errors.As(err, &sqlite):
		return classifySQLite(sqlite.Code())
	case ofTheNetwork(err), strings.HasSuffix(text, "invalid connection"), strings.HasSuffix(text, "conn closed"):
		return broken
	}
	return foreign
}

func mentions(text string, phrases ...string) bool {
	return slices.ContainsFunc(phrases, func(phrase string) bool { return strings.Contains(text, phrase) })
}

// ofTheNetwork does not trust net.Error alone, which the errno of a missing
// password file satisfies too.
func ofTheNetwork(err error) bool {
	var timed net.Error
	return errors.As(err, new(*net.OpError)) || errors.As(err, new(*net.DNSError)) || errors.As(err, &timed) && timed.Timeout() ||
		errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) || errors.Is(err, driver.ErrBadConn)
}

func classifyPostgres(state, text string) fault {
	switch state {
	case "40001", "40P01": // serialization failure, deadlock
		return contended
	case "53300", "55P03", "57P03": // too many connections, lock timeout, starting up
		return passing
	case "25006":
		return readOnly
	case "25P02": // the transaction has failed already
		return rejected
	case "42P01":
		return noTable
	case "42883":
		return noFunction
	case "42703":
		return noColumn
	case "23505", "42P07", "42710":
		return duplicate
	case "26000":
		return unprepared
	case "42P05":
		return preparedTwice
	case "08P01": // PgBouncer's one code for a refused login and for an outage
		if mentions(text, "authentication failed", "no such user", "no such database", "login rejected", "unsupported startup parameter") {
			return rejected
		}
	}
	switch state[:min(2, len(state))] {
	case "0A", "22", "23", "28", "2B", "3D", "3F", "42", "54", "P0": // the statement, the login or the schema is wrong
		return rejected
	case "08", "53", "57", "58": // these can strike during a commit
		return broken
	}
	return unrecognised
}

func classifyMySQL(number string) fault {
	switch number {
	case "1213", "1020": // deadlock, row changed since the snapshot
		return contended
	case "1040", "1203", "1205": // too many connections, lock timeout
		return passing
	case "1290", "1792", "1836":
		return readOnly
	case "1130", "1251", "1698", "1820", "1862", "3118", "3159", "4151": // the host, method, password or account may not log in
		return rejected
	case "1146":
		return noTable
	case "1054":
		return noColumn
	case "1044", "1045", "1046", "1049", "1064", "1142", "1143", "1153", "1406": // rights, database, syntax, size
		return rejected
	case "1053", "1317", "1927", "1969", "3024", "4031": // shut down, killed, timed out
		return broken
	}
	return unrecognised
}

func classifySQLite(code int) fault {
	switch code & 0xff { // the rest is the extended code
	case 5, 6: // BUSY, LOCKED
		return contended
	case 1, 3, 8, 14, 18, 19, 26: // ERROR, PERM, READONLY, CANTOPEN, TOOBIG, CONSTRAINT, NOTADB
		return rejected
	}
	return foreign
}
