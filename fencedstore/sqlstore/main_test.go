package sqlstore_test

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/go-sql-driver/mysql"
	_ "github.com/jackc/pgx/v5/stdlib"
	"go.uber.org/goleak"
	_ "modernc.org/sqlite"

	"github.com/fencepost/fencepost/fencedstore"
	"github.com/fencepost/fencepost/fencedstore/sqlstore"
	"github.com/fencepost/fencepost/internal/testbed/child"
	"github.com/fencepost/fencepost/internal/testbed/relay"
	"github.com/fencepost/fencepost/internal/testbed/sqlservers"
)

// patience is how long a test waits for what should happen at once.
const patience = time.Minute

// An engine is a kind of database. Its server is shared by the package's tests,
// and starts when the first one needs it.
type engine struct {
	name    string
	dialect sqlstore.Dialect
	driver  string
	start   func() (*sqlservers.Server, error) // nil for SQLite

	once   sync.Once
	server *sqlservers.Server
	err    error
}

var (
	postgres = &engine{name: "postgres", dialect: sqlstore.Postgres, driver: "pgx",
		start: startPostgres}
	mariadb = &engine{name: "mariadb", dialect: sqlstore.MySQL, driver: "mysql",
		start: func() (*sqlservers.Server, error) {
			return sqlservers.StartMariaDB("innodb-flush-log-at-trx-commit=0", "innodb-file-per-table=0", "debug-no-sync")
		}}
	sqlite = &engine{name: "sqlite", dialect: sqlstore.SQLite, driver: "sqlite"}

	engines = []*engine{postgres, mariadb, sqlite}
	served  = []*engine{postgres, mariadb}
)

// startPostgres makes the ordinary role as which the tests connect.
func startPostgres() (*sqlservers.Server, error) {
	server, err := sqlservers.StartPostgres("fsync=off")
	if err != nil {
		return nil, err
	}
	return server, asSuperuser(server, `CREATE ROLE owner LOGIN PASSWORD 'owner';
		GRANT CREATE ON DATABASE postgres TO owner; GRANT CREATE ON SCHEMA public TO owner`)
}

func asSuperuser(server *sqlservers.Server, statements string) error {
	db, err := sql.Open("pgx", server.DSN())
	if err != nil {
		return err
	}
	defer db.Close()
	_, err = db.Exec(statements)
	return err
}

var credentials = regexp.MustCompile(`//[^@]*@`)

// asRole is a PostgreSQL address for a role whose password is its name.
func asRole(dsn, role string) string {
	return credentials.ReplaceAllString(dsn, "//"+role+":"+role+"@")
}

// children are the roles in which a test can run this binary again.
var children = map[string]func(f *fixture, args []string) error{}

func TestMain(m *testing.M) {
	if role := os.Getenv("SQLSTORE_CHILD"); role != "" {
		if err := runChild(role, os.Args[1:]); err != nil {
			fmt.Println(err)
			os.Exit(1)
		}
		return
	}
	slog.SetDefault(slog.New(slog.DiscardHandler))
	_ = mysql.SetLogger(new(mysql.NopLogger))
	code := m.Run()
	for _, e := range served {
		if e.server != nil {
			e.server.Stop()
		} else if e.err != nil {
			fmt.Printf("tests on %s did not run: %v\n", e.name, e.err)
		}
	}
	if err := goleak.Find(); code == 0 && err != nil {
		fmt.Println(err)
		code = 1
	}
	os.Exit(code)
}

// on runs test in parallel on each of the engines.
func on(t *testing.T, engines []*engine, test func(*testing.T, *engine)) {
	t.Parallel()
	for _, e := range engines {
		t.Run(e.name, func(t *testing.T) {
			t.Parallel()
			test(t, e)
		})
	}
}

// dsn returns the address of the engine's database, with further settings.
// Each call makes a new SQLite database.
func (e *engine) dsn(t testing.TB, settings ...string) string {
	t.Helper()
	if e == sqlite {
		// No busy_timeout: the store must do without.
		base := "file:" + filepath.ToSlash(filepath.Join(t.TempDir(), "db")) + "?_pragma=synchronous(0)"
		return strings.Join(append([]string{base}, settings...), "&")
	}
	e.once.Do(func() { e.server, e.err = e.start() })
	sqlservers.Require(t, e.err)
	return strings.Join(append([]string{e.via(e.server.Addr())}, settings...), "&")
}

func (e *engine) via(addr string) string {
	if e == postgres {
		return asRole(e.server.DSNVia(addr), "owner")
	}
	return e.server.DSNVia(addr)
}

func (e *engine) open(t testing.TB, dsn string) *sql.DB {
	t.Helper()
	db, err := sql.Open(e.driver, dsn)
	ok(t, err)
	db.SetMaxOpenConns(16)
	db.SetMaxIdleConns(16)
	t.Cleanup(func() { _ = db.Close() })
	return db
}

var prefixes atomic.Int64

func newPrefix() string { return fmt.Sprintf("t%d", prefixes.Add(1)) }

// A fixture is a store with tables of its own.
type fixture struct {
	*sqlstore.Store
	engine *engine
	dsn    string
	db     *sql.DB
	opts   fencedstore.Options
}

func (e *engine) fixture(t testing.TB, opts fencedstore.Options, settings ...string) *fixture {
	t.Helper()
	if opts.Prefix == "" {
		opts.Prefix = newPrefix()
	}
	f := &fixture{engine: e, dsn: e.dsn(t, settings...), opts: opts}
	f.db = e.open(t, f.dsn)
	f.Store = f.over(t, f.db, opts)
	ok(t, f.Migrate(t.Context()))
	return f
}

// over returns another store on the fixture's tables.
func (f *fixture) over(t testing.TB, db *sql.DB, opts fencedstore.Options) *sqlstore.Store {
	t.Helper()
	opts.Prefix = f.opts.Prefix
	s, err := sqlstore.New(db, f.engine.dialect, opts)
	ok(t, err)
	return s
}

// relayed returns the same fixture with one connection, through a relay.
func (f *fixture) relayed(t *testing.T) (*fixture, *relay.Relay) {
	t.Helper()
	r, err := relay.NewOpaque(f.engine.server.Addr())
	ok(t, err)
	far := *f
	far.db = f.engine.open(t, f.engine.via(r.Addr()))
	far.db.SetMaxOpenConns(1)
	far.Store = f.over(t, far.db, f.opts)
	t.Cleanup(r.Close)
	return &far, r
}

// command prepares to run this binary in a role, on the fixture's tables.
func (f *fixture) command(role string, args ...string) *exec.Cmd {
	cmd := child.Self("SQLSTORE_CHILD="+role, append([]string{f.engine.driver, f.dsn, f.opts.Prefix}, args...)...)
	cmd.Env = append(cmd.Env, "GORACE=atexit_sleep_ms=0")
	return cmd
}

func runChild(role string, args []string) error {
	e := engines[slices.IndexFunc(engines, func(e *engine) bool { return e.driver == args[0] })]
	db, err := sql.Open(e.driver, args[1])
	if err != nil {
		return err
	}
	defer db.Close()
	f := &fixture{engine: e, db: db, opts: fencedstore.Options{Prefix: args[2]}}
	if f.Store, err = sqlstore.New(db, e.dialect, f.opts); err != nil {
		return err
	}
	return children[role](f, args[3:])
}

// expand replaces each "@" in query with the fixture's prefix.
func (f *fixture) expand(query string) string { return strings.ReplaceAll(query, "@", f.opts.Prefix) }

type querier interface {
	ExecContext(context.Context, string, ...any) (sql.Result, error)
	QueryRowContext(context.Context, string, ...any) *sql.Row
}

func (f *fixture) exec(t testing.TB, in querier, query string) {
	t.Helper()
	_, err := in.ExecContext(t.Context(), f.expand(query))
	ok(t, err)
}

func (f *fixture) number(t testing.TB, in querier, query string) (n int64) {
	t.Helper()
	ok(t, in.QueryRowContext(t.Context(), f.expand(query)).Scan(&n))
	return n
}

// withAccount adds a table of the user's own, with one row whose balance is 0.
func (f *fixture) withAccount(t testing.TB) *fixture {
	t.Helper()
	f.exec(t, f.db, "CREATE TABLE @_account (balance BIGINT)")
	f.exec(t, f.db, "INSERT INTO @_account VALUES (0)")
	return f
}

const (
	readBalance = "SELECT balance FROM @_account"
	deposit     = "UPDATE @_account SET balance = balance + 1"
)

func (f *fixture) begin(t testing.TB, level sql.IsolationLevel) *sql.Tx {
	t.Helper()
	tx, err := f.db.BeginTx(t.Context(), &sql.TxOptions{Isolation: level})
	ok(t, err)
	t.Cleanup(func() { _ = tx.Rollback() })
	return tx
}

// awaitWaiter returns once a statement on the fixture's tables waits for a lock.
func (f *fixture) awaitWaiter(t *testing.T) {
	t.Helper()
	const inPostgres = `SELECT count(*) FROM pg_stat_activity WHERE wait_event_type = 'Lock' AND strpos(query, '"@_') > 0`
	inInnoDB := regexp.MustCompile(f.expand("`@_checkpoints` trx id .* waiting"))
	eventually(t, "a statement waits for a lock", func() bool {
		if f.engine == postgres {
			return f.number(t, f.db, inPostgres) > 0
		}
		// InnoDB's tables of waits are a cache, which polling would keep stale.
		var status string
		ok(t, f.db.QueryRowContext(t.Context(), "SHOW ENGINE INNODB STATUS").Scan(new(string), new(string), &status))
		return inInnoDB.MatchString(status)
	})
}

func (f *fixture) put(t testing.TB, name string, token int64, data string) int64 {
	t.Helper()
	version, err := f.Put(t.Context(), fencedstore.Write{Name: name, Token: token, Expect: fencedstore.AnyVersion, Data: []byte(data)})
	ok(t, err)
	return version
}

// want checks the name's last checkpoint.
func (f *fixture) want(t testing.TB, name string, version int64, data string) {
	t.Helper()
	c, err := f.Get(t.Context(), name)
	if err != nil || c.Version != version || string(c.Data) != data {
		t.Fatalf("%q is version %d, %.40q, %v; want version %d, %.40q", name, c.Version, c.Data, err, version, data)
	}
}

func ok(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func is(t testing.TB, err, want error) {
	t.Helper()
	if !errors.Is(err, want) {
		t.Fatalf("got error %v; want %v", err, want)
	}
}

func says(t testing.TB, err error, text string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), text) {
		t.Fatalf("got error %v; want one that says %q", err, text)
	}
}

func equal[T comparable](t testing.TB, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Fatalf("%s: got %v, want %v", what, got, want)
	}
}

func eventually(t testing.TB, what string, done func() bool) {
	t.Helper()
	for limit := time.Now().Add(patience); !done(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(limit) {
			t.Fatalf("timed out waiting until %s", what)
		}
	}
}

// background starts work, and returns a function that waits for its error.
func background(t testing.TB, work func() error) (wait func() error) {
	done := make(chan error, 1)
	go func() { done <- work() }()
	return func() error {
		t.Helper()
		select {
		case err := <-done:
			return err
		case <-time.After(patience):
			t.Fatal("timed out waiting for a call to return")
			return nil
		}
	}
}

// together runs n copies of work at once, and returns their errors.
func together(n int, work func(i int) error) []error {
	var wg sync.WaitGroup
	errs, start := make([]error, n), make(chan struct{})
	for i := range n {
		wg.Go(func() {
			<-start
			errs[i] = work(i)
		})
	}
	close(start)
	wg.Wait()
	return errs
}
