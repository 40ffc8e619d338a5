package sqlstore

import (
	"database/sql/driver"
	"errors"
	"io"
	"net"
	"regexp"
	"strings"
)

// A fault is what a driver's error says about the statement that caused it.
type fault int

// With no driver imported, errors are known by their methods or their text. One
// that is not recognised proves nothing, so a mistake here errs on the safe side.
const (
	// The statement may have committed.
	unrecognised fault = iota
	broken             // the connection or the server went away

	// The statement did not commit.
	contended // it lost a race, and can be sent again at once
	passing   // it may succeed later
	rejected  // it will fail again
	noTable
	noColumn
	duplicate
)

func (f fault) mayHaveCommitted() bool { return f == unrecognised || f == broken }

func (f fault) mayPass() bool { return f == broken || f == contended || f == passing }

// mysqlNumber matches go-sql-driver/mysql's errors, which have no methods.
var mysqlNumber = regexp.MustCompile(`(?:^|: )Error (\d{4})\b`)

func classify(err error) fault {
	var (
		postgres interface{ SQLState() string } // pgx and lib/pq
		sqlite   interface{ Code() int }        // modernc
		network  net.Error
	)
	text := err.Error()
	if errors.As(err, &postgres) {
		return classifyPostgres(postgres.SQLState())
	}
	if match := mysqlNumber.FindStringSubmatch(text); match != nil {
		return classifyMySQL(match[1])
	}
	switch {
	// SQLite's own words, which all its drivers pass on.
	case strings.Contains(text, "no such table"):
		return noTable
	case strings.Contains(text, "no such column"):
		return noColumn
	case strings.Contains(text, "database is locked"), strings.Contains(text, "table is locked"):
		return contended
	case errors.As(err, &sqlite):
		return classifySQLite(sqlite.Code())
	case errors.As(err, &network), errors.Is(err, io.EOF), errors.Is(err, io.ErrUnexpectedEOF),
		errors.Is(err, driver.ErrBadConn),
		strings.HasSuffix(text, "invalid connection"), strings.HasSuffix(text, "conn closed"):
		return broken
	}
	return unrecognised
}

func classifyPostgres(state string) fault {
	switch state {
	case "40001", "40P01": // serialization failure, deadlock
		return contended
	case "25006", "53300", "55P03", "57P03": // read-only, too many connections, lock timeout, starting up
		return passing
	case "42P01":
		return noTable
	case "42703":
		return noColumn
	case "23505", "42P07", "42710":
		return duplicate
	}
	switch state[:min(2, len(state))] {
	case "0A", "22", "23", "28", "3D", "3F", "42", "54": // the statement, the login or the schema is wrong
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
	case "1040", "1203", "1205", "1290", "1792", "1836": // too many connections, lock timeout, read-only
		return passing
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
	return unrecognised
}
