// Package worker is the process that the suite starts, freezes and kills. It
// uses fencepost through its public API, as a service would, and records every
// call.
package worker

import (
	"context"
	"database/sql"
	"encoding/json"
	"fmt"
	"io"
	"log/slog"
	"os"
	"time"

	_ "github.com/jackc/pgx/v5/stdlib" // the "pgx" driver
	"github.com/redis/go-redis/v9"

	"github.com/fencepost/fencepost/faults/internal/history"
	"github.com/fencepost/fencepost/fencedstore"
	"github.com/fencepost/fencepost/fencedstore/sqlstore"
	"github.com/fencepost/fencepost/redislease"
)

// Variable is the environment variable that makes a process a worker. It holds
// a Spec as JSON.
const Variable = "FENCEPOST_FAULTS_WORKER"

// Role is what a worker does.
type Role string

// The roles. Each has a file of its own.
const (
	Contend Role = "contend" // compete for Names and save checkpoints
	Threads Role = "threads" // run a fleet's threads
	Wait    Role = "wait"    // wait in line for Names[0]
	Churn   Role = "churn"   // take and release Count names, and measure what is left
)

// Spec tells a worker what to do.
type Spec struct {
	Role    Role
	Process string // its name in the history
	Log     string // the path of its history
	Seed    uint64
	Servers Servers
	Defect  Defect

	TTL, TakeoverDelay time.Duration
	Replicas           int

	Names   []string
	Slow    string   // any further name, which is held for long enough to need renewals
	Crowd   []string // further names, whose calls fill the batches
	Kinds   bool     // also take Pool and Job, with every kind of lease
	Updates bool     // take Names mostly by Update, and in cohorts
	Counter bool     // TokensCounter
	Count   int
	Sick    bool // every run of a thread fails
}

// Servers says where Redis and the checkpoints are.
type Servers struct {
	Addrs      []string
	MasterName string // set for Sentinel
	Cluster    bool
	Protocol   int
	Timeout    time.Duration // of reads and writes; 0 is go-redis's default
	Buffer     int           // the size of each connection's buffers; 0 is go-redis's default
	Postgres   string        // a DSN; without one, checkpoints go to Redis
	OwnTables  bool          // they go to OwnTables there, and not to the store's
	Streams    bool          // and each transaction there ends with a COPY
}

// Redis returns a new client.
func (s Servers) Redis() redis.UniversalClient {
	return redis.NewUniversalClient(&redis.UniversalOptions{
		Addrs: s.Addrs, MasterName: s.MasterName, IsClusterMode: s.Cluster,
		Protocol: s.Protocol, ReadTimeout: s.Timeout,
		ReadBufferSize: s.Buffer, WriteBufferSize: s.Buffer, PipelineReadBufferSize: s.Buffer, PipelineWriteBufferSize: s.Buffer,
	})
}

// Store returns the checkpoint store, and a function that frees what it needed
// besides rdb.
func (s Servers) Store(rdb redis.UniversalClient, opts fencedstore.Options) (fencedstore.Store, func(), error) {
	if s.Postgres == "" {
		store, err := fencedstore.NewRedis(rdb, opts)
		return store, func() {}, err
	}
	db, err := sql.Open("pgx", s.Postgres)
	if err != nil {
		return nil, nil, err
	}
	const connections = 8 // five workers stay well under PostgreSQL's default limit
	db.SetMaxOpenConns(connections)
	db.SetMaxIdleConns(connections)
	store, err := sqlstore.New(db, sqlstore.Postgres, opts)
	if err != nil {
		_ = db.Close()
		return nil, nil, err
	}
	if s.OwnTables {
		return ownStore{store, db, s.Streams}, func() { _ = db.Close() }, nil
	}
	return store, func() { _ = db.Close() }, nil
}

// process is what every role works with.
type process struct {
	Spec
	rec    *history.Recorder
	rdb    redis.UniversalClient
	leases *redislease.Client
	store  fencedstore.Store
}

// Main does nothing unless Variable is set. Then it works until its standard
// input is closed, and exits.
func Main() {
	text := os.Getenv(Variable)
	if text == "" {
		return
	}
	ctx, stop := context.WithCancel(context.Background())
	go func() {
		_, _ = io.Copy(io.Discard, os.Stdin)
		stop()
	}()
	if err := run(ctx, text); err != nil {
		fmt.Fprintln(os.Stderr, "worker:", err)
		os.Exit(1)
	}
	os.Exit(0)
}

func run(ctx context.Context, text string) (err error) {
	p := &process{}
	if err := json.Unmarshal([]byte(text), &p.Spec); err != nil {
		return fmt.Errorf("%s: %w", Variable, err)
	}
	if p.rec, err = history.NewRecorder(p.Log); err != nil {
		return err
	}
	p.rdb = p.Servers.Redis()
	if err := p.Defect.install(p.rdb); err != nil {
		return err
	}
	store, _, err := p.Servers.Store(p.rdb, p.storeOptions()) // freed by the exit
	if err != nil {
		return err
	}
	p.store = store
	if p.leases, err = redislease.New(p.rdb, p.leaseOptions()); err != nil {
		return err
	}
	defer p.leases.Close()

	switch p.Role {
	case Contend:
		return p.contend(ctx)
	case Threads:
		return p.threads(ctx)
	case Wait:
		return p.wait(ctx)
	case Churn:
		return p.churn(ctx)
	}
	return fmt.Errorf("unknown role %q", p.Role)
}

func (p *process) storeOptions() fencedstore.Options {
	opts := fencedstore.Options{Replicas: p.Replicas}
	if p.Role == Threads {
		opts.Keep = 2 * Steps // room to show a step that was committed twice
	}
	return opts
}

func (p *process) leaseOptions() redislease.Options {
	opts := redislease.Options{
		Owner: p.Process, TTL: p.TTL, TakeoverDelay: p.TakeoverDelay, Replicas: p.Replicas,
		Logger: slog.New(slog.NewTextHandler(os.Stderr, nil)),
	}
	if p.Role != Churn {
		opts.OnEvent = p.noteEvent
	}
	if p.Updates {
		opts.Cohort = cohortTurn
	}
	if p.Counter || p.Defect == CounterTokens {
		opts.Tokens = redislease.TokensCounter
	}
	return opts
}
