// Package database opens the SQL database that sql.url names.
package database

import (
	"cmp"
	"database/sql"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/url"
	"os"
	"regexp"
	"strings"
	"time"

	"github.com/go-sql-driver/mysql"
	"github.com/jackc/pgx/v5"
	_ "modernc.org/sqlite" // the driver

	"github.com/fencepost/fencepost/fencedstore"
	"github.com/fencepost/fencepost/fencedstore/sqlstore"
)

// A Database is a pool of connections, and the store that it leads to.
type Database struct {
	Pool    *sql.DB
	Dialect sqlstore.Dialect
	Store   *sqlstore.Store
	Address string // with no secret in it

	postgres *pgx.ConnConfig
}

// A Mode says what to do about a SQLite file that is not there.
type Mode int

// The modes.
const (
	Existing Mode = iota
	Create
)

// No error quotes the URL, which may have a password anywhere.
var (
	errScheme = errors.New("it must start with postgres://, mysql:// or sqlite:///")
	errSyntax = errors.New("it is not a valid URL: percent-encode any @ / ? # or % in its user, password and options")
)

// Open does not connect. A connection may take up to timeout to make, unless that is 0.
func Open(address string, mode Mode, timeout time.Duration, opts fencedstore.Options) (db *Database, err error) {
	scheme, rest, _ := strings.Cut(address, ":")
	scheme, _, _ = strings.Cut(strings.ToLower(scheme), "+") // as in postgresql+psycopg
	switch scheme {
	case "postgres", "postgresql":
		db, err = openPostgres("postgres:"+rest, timeout, cmp.Or(opts.Logger, slog.Default()))
	case "mysql", "mariadb":
		db, err = openMySQL(strings.TrimPrefix(rest, "//"), timeout)
	case "sqlite", "sqlite3", "file":
		db, err = openSQLite(strings.TrimPrefix(rest, "//"), mode)
	default:
		err = errScheme
	}
	if err != nil {
		return nil, fmt.Errorf("sql.url: %w", err)
	}
	if db.Store, err = sqlstore.New(db.Pool, db.Dialect, opts); err != nil {
		return nil, errors.Join(err, db.Pool.Close())
	}
	return db, nil
}

// Close does nothing to a nil Database.
func (db *Database) Close() {
	if db != nil {
		_ = db.Pool.Close()
	}
}

// parse refuses a URL whose password would be read as a host or a path, and so be shown.
func parse(address string) (*url.URL, error) {
	u, err := url.Parse(address)
	if err != nil || u.Opaque != "" || strings.Contains(u.EscapedPath()+u.RawQuery+u.EscapedFragment(), "@") {
		return nil, errSyntax
	}
	return u, nil
}

// driversAddress is how the Go driver writes an address: tcp(host:port) or unix(path).
var driversAddress = regexp.MustCompile(`(^|@)(tcp|unix)\(`)

func openMySQL(address string, timeout time.Duration) (*Database, error) {
	var user *url.Userinfo
	if !driversAddress.MatchString(address) {
		u, err := parse("mysql://" + address)
		if err != nil {
			return nil, err
		}
		host := net.JoinHostPort(cmp.Or(u.Hostname(), "localhost"), cmp.Or(u.Port(), "3306"))
		user, address = u.User, fmt.Sprintf("tcp(%s)%s?%s", host, cmp.Or(u.EscapedPath(), "/"), u.RawQuery)
	}
	config, err := mysql.ParseDSN(address)
	if err != nil {
		return nil, errors.New("it is not mysql://USER:PASSWORD@HOST:PORT/DATABASE, with options that go-sql-driver/mysql knows")
	}
	if user != nil {
		config.User = user.Username()
		config.Passwd, _ = user.Password()
	}
	config.Timeout = cmp.Or(config.Timeout, timeout)
	config.Logger = new(mysql.NopLogger) // we report the outcome
	connector, err := mysql.NewConnector(config)
	if err != nil {
		return nil, err
	}
	return &Database{Pool: sql.OpenDB(connector), Dialect: sqlstore.MySQL, Address: "mysql://" + config.Addr + "/" + config.DBName}, nil
}

func openSQLite(address string, mode Mode) (*Database, error) {
	escaped, _, _ := strings.Cut(address, "?")
	path, err := url.PathUnescape(escaped)
	if err != nil || path == "" || path == ":memory:" {
		return nil, errors.New("it must name a file, as sqlite:app.db and sqlite:///var/lib/app.db do")
	}
	// SQLite would make an empty database of a misspelt path.
	if _, err := os.Stat(path); err != nil && mode == Existing {
		return nil, err
	}
	pool, err := sql.Open("sqlite", "file:"+address)
	return &Database{Pool: pool, Dialect: sqlstore.SQLite, Address: "sqlite:" + path}, err
}
