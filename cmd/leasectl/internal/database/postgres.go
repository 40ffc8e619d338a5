package database

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/stdlib"

	"github.com/fencepost/fencepost/fencedstore/sqlstore"
)

func openPostgres(address string, timeout time.Duration, log *slog.Logger) (*Database, error) {
	u, err := parse(address)
	if err != nil {
		return nil, err
	}
	query := u.Query()
	if !query.Has("sslmode") && (query.Get("ssl") == "true" || query.Get("requiressl") == "1") {
		address += "&sslmode=require"
	}
	load := func() (*pgx.ConnConfig, error) {
		config, err := pgx.ParseConfig(address)
		if err != nil {
			return nil, cmp.Or(errors.Unwrap(err), errors.New("one of its options is not valid"))
		}
		config.ConnectTimeout = cmp.Or(config.ConnectTimeout, timeout)
		if !query.Has("default_query_exec_mode") {
			config.DefaultQueryExecMode = pgx.QueryExecModeExec // which works through a pooler too
		}
		config.OnNotice = func(_ *pgconn.PgConn, notice *pgconn.Notice) {
			if text, ours := strings.CutPrefix(notice.Message, "fencepost: "); ours {
				log.Warn(text)
			}
		}
		return config, takeClientOptions(&config.Config)
	}
	config, err := load()
	if err != nil {
		return nil, err
	}
	// Password files and certificates are read again, unless they are half replaced.
	pool := stdlib.OpenDB(*config, stdlib.OptionBeforeConnect(func(_ context.Context, next *pgx.ConnConfig) error {
		if fresh, err := load(); err == nil {
			*next = *fresh
		}
		return nil
	}))
	shown := url.URL{Scheme: "postgres", Host: u.Host, Path: "/" + config.Database}
	return &Database{Pool: pool, Dialect: sqlstore.Postgres, Address: shown.String(), postgres: config}, nil
}

// These are the options of psql's that pgx may not know, and would send to the
// server as settings.
var (
	// tuning changes nothing that our short calls depend on.
	tuning = []string{
		"client_encoding", "fallback_application_name", "gssdelegation", "gsslib", "keepalives", "keepalives_count",
		"keepalives_idle", "keepalives_interval", "load_balance_hosts", "max_protocol_version", "requiressl", "ssl",
		"sslcompression", "sslkeylogfile", "tcp_user_timeout",
	}
	// demands has the values that ask for nothing which we do not do.
	demands = map[string][]string{
		"channel_binding": {"disable", "prefer"}, "gssencmode": {"disable", "prefer"}, "sslcertmode": {"allow"},
		"min_protocol_version": {"3.0"}, "replication": {"0", "false", "no", "off"},
		"require_auth": nil, "requirepeer": nil, "sslcrl": nil, "sslcrldir": nil, "scram_client_key": nil, "scram_server_key": nil,
		"oauth_issuer": nil, "oauth_client_id": nil, "oauth_client_secret": nil, "oauth_scope": nil,
	}
	tlsVersions = map[string]uint16{"TLSv1": tls.VersionTLS10, "TLSv1.1": tls.VersionTLS11, "TLSv1.2": tls.VersionTLS12, "TLSv1.3": tls.VersionTLS13}
)

// takeClientOptions honours those options, or refuses one by name.
func takeClientOptions(config *pgconn.Config) error {
	for name, value := range config.RuntimeParams {
		met, isDemand := demands[name]
		switch {
		case name == "hostaddr" && !strings.Contains(value, ","):
			config.LookupFunc = func(context.Context, string) ([]string, error) { return []string{value}, nil }
			if strings.HasPrefix(config.Host, "/") { // there is no host, and pgx has chosen a socket
				return errors.New("its option hostaddr needs a host too")
			}
		case name == "ssl_min_protocol_version" && tlsVersions[value] != 0:
			eachTLS(config, func(c *tls.Config) { c.MinVersion = max(tlsVersions[value], tls.VersionTLS12) })
		case name == "ssl_max_protocol_version" && tlsVersions[value] != 0:
			eachTLS(config, func(c *tls.Config) { c.MaxVersion = tlsVersions[value] })
		case slices.Contains(tuning, name), isDemand && (value == "" || slices.Contains(met, value)):
		case isDemand, name == "hostaddr", strings.HasPrefix(name, "ssl_m"):
			return fmt.Errorf("leasectl cannot honour its option %s as it is set: leave that out, and use sslmode=verify-full to be sure of the server", name)
		default:
			continue // a setting of the server's
		}
		delete(config.RuntimeParams, name)
	}
	return nil
}

func eachTLS(config *pgconn.Config, change func(*tls.Config)) {
	for _, host := range append(slices.Clip(config.Fallbacks), &pgconn.FallbackConfig{TLSConfig: config.TLSConfig}) {
		if host.TLSConfig != nil {
			change(host.TLSConfig)
		}
	}
}

// Options is what becomes of a client's PGOPTIONS on the way to PostgreSQL.
type Options int

// The fates of PGOPTIONS.
const (
	OptionsArrive  Options = iota
	OptionsDropped         // a pooler ignores them
	OptionsRefused         // a pooler refuses the connection
)

// OptionsAdvice says what to do unless they arrive.
const OptionsAdvice = "Have the command set fencepost.token to $LEASE_TOKEN in each transaction, or connect past the pooler."

// TryOptions finds that out, by connecting with a token of its own.
func (db *Database) TryOptions(ctx context.Context) (Options, error) {
	config := db.postgres.Config.Copy()
	config.RuntimeParams["options"] += " -c fencepost.token=1"
	conn, err := pgconn.ConnectConfig(ctx, config)
	if refusal, ok := errors.AsType[*pgconn.PgError](err); ok &&
		(strings.Contains(refusal.Message, "startup parameter") || strings.Contains(refusal.Message, "options")) {
		return OptionsRefused, nil
	} else if err != nil {
		return 0, err
	}
	defer func() { _ = conn.Close(ctx) }()
	results, err := conn.Exec(ctx, "SELECT WHERE current_setting('fencepost.token', true) = '1'").ReadAll()
	if err == nil && results[0].CommandTag.RowsAffected() == 0 {
		return OptionsDropped, nil
	}
	return OptionsArrive, err
}

// langGraphSQL reads only the catalog, so it needs no rights. A schema is
// LangGraph's if it has all three tables, and a trigger's last argument is its strictness.
const langGraphSQL = `
	SELECT coalesce(string_agg(name, ', ' ORDER BY name) FILTER (WHERE trigger IS NULL), ''),
		coalesce(string_agg(name, ', ' ORDER BY name) FILTER (WHERE trigger !~ ', true\)'), '')
	FROM (
		SELECT format('%s.%I', relnamespace::regnamespace, relname), count(*) OVER (PARTITION BY relnamespace), (
			SELECT min(pg_get_triggerdef(t.oid)) FROM pg_trigger t JOIN pg_proc p ON p.oid = tgfoid
			WHERE tgrelid = c.oid AND tgtype = 5 AND tgenabled IN ('O', 'A') AND proname LIKE '%\_refuse')
		FROM pg_class c
		WHERE relname IN ('checkpoints', 'checkpoint_blobs', 'checkpoint_writes') AND relkind IN ('r', 'p')
			AND EXISTS (SELECT FROM pg_attribute WHERE attrelid = c.oid AND attname = 'thread_id')
	) AS found (name, siblings, trigger) WHERE siblings = 3`

// LangGraphAdvice is the step that was missed, if LangGraph finds a table.
const LangGraphAdvice = "Run 'leasectl sql protect --langgraph', with --schema if they are not on the search path."

// LangGraph lists LangGraph's tables that are not protected, and those that are not strict.
func (db *Database) LangGraph(ctx context.Context) (unprotected, lax string, err error) {
	err = db.Pool.QueryRowContext(ctx, langGraphSQL).Scan(&unprotected, &lax)
	return unprotected, lax, err
}
