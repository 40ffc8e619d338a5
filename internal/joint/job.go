package joint

import (
	"context"

	"github.com/redis/go-redis/v9"

	"github.com/fencepost/fencepost/internal/batch"
)

// Store is the inside of a store on Redis.
type Store struct {
	Client   redis.UniversalClient
	Policy   batch.Policy
	Settings []string // the shared arguments of its scripts
	Keys     func(name string) []string
}

// Job is one Update. It is a Do, an Open and a Save like any other, except that the
// lease's own calls may carry the store's two operations. Only Update's goroutine uses it.
type Job struct {
	// Store is nil unless it is on the leases' own Redis client.
	Store *Store
	// IfShared is the error for a lease that is not exclusive.
	IfShared error

	// The lease client sets these with the grant.

	// Opened is the result of the store's fence with the lease's token, if that has been run.
	Opened *batch.Result
	// Carrier is nil unless the lease's calls carry the store's operations.
	Carrier Carrier
}

// Carrier is a job's lease.
type Carrier interface {
	// Save runs the store's put, unless it reports false. It may release the lease in the
	// same script. It can be called again, to repeat the put.
	Save(ctx context.Context, put *batch.Op) (batch.Result, bool)
	// Err stands in for the lease's, which such a release has ended.
	Err() error
}

// TakeOpened returns Opened, once.
func (j *Job) TakeOpened() (batch.Result, bool) {
	opened := j.Opened
	if j.Opened = nil; opened == nil || opened.Server.Replaced() {
		return batch.Result{}, false
	}
	return *opened, true
}

type jobKey struct{}

// WithJob returns the context for a job's own Open and Save.
func WithJob(ctx context.Context, job *Job) context.Context {
	return context.WithValue(ctx, jobKey{}, job)
}

// JobOf returns the job on a store that ctx is for, or nil.
func JobOf(ctx context.Context, store *Store) *Job {
	if job, ok := ctx.Value(jobKey{}).(*Job); ok && job.Store == store {
		return job
	}
	return nil
}
