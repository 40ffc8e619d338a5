package scenario

import (
	"context"
	"errors"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/fencepost/fencepost/fencedstore"
	"github.com/fencepost/fencepost/internal/keys"
)

// unfenced is the control: a store that uses plain GET and SET, and ignores
// tokens and versions, as most programs that take a lock do.
type unfenced struct {
	rdb     redis.UniversalClient
	space   keys.Space
	keepFor time.Duration
}

func newUnfenced(rdb redis.UniversalClient, opts fencedstore.Options) unfenced {
	return unfenced{rdb, keys.New(opts.Prefix, "unfenced"), opts.KeepFor}
}

func (u unfenced) Get(ctx context.Context, name string) (fencedstore.Checkpoint, error) {
	data, err := u.rdb.Get(ctx, u.space.Key(name)).Bytes()
	if errors.Is(err, redis.Nil) {
		err = fencedstore.ErrNotFound
	}
	return fencedstore.Checkpoint{Name: name, Exists: err == nil, Data: data}, err
}

func (u unfenced) Fence(ctx context.Context, name string, _ int64) (fencedstore.Checkpoint, error) {
	checkpoint, err := u.Get(ctx, name)
	if errors.Is(err, fencedstore.ErrNotFound) {
		err = nil
	}
	return checkpoint, err
}

func (u unfenced) Put(ctx context.Context, w fencedstore.Write) (int64, error) {
	err := u.rdb.Set(ctx, u.space.Key(w.Name), w.Data, u.keepFor).Err()
	if _, refused := errors.AsType[redis.Error](err); err != nil && !refused {
		err = &fencedstore.UnknownOutcomeError{Err: err}
	}
	return 0, err
}

func (unfenced) Delete(context.Context, fencedstore.Write) (int64, error) {
	return 0, errors.ErrUnsupported
}

func (unfenced) History(context.Context, string, fencedstore.Query) ([]fencedstore.Checkpoint, error) {
	return nil, errors.ErrUnsupported
}
