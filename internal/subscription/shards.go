package subscription

import (
	"context"
	"sync"

	"github.com/redis/go-redis/v9"
)

// maxShards bounds the channels of one connection. Messages for any more come by the plain one.
const maxShards = 4096

// Shards is a changing set of shard channels, for a Listener. The zero value is empty.
type Shards struct {
	mu   sync.Mutex
	used map[string]bool // each channel, and whether it was added since the last Sweep
	sub  *redis.PubSub   // nil while the listener is down
}

// Add subscribes to a channel, unless that is done. It does not wait for Redis.
func (s *Shards) Add(channel string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	_, known := s.used[channel]
	if !known && len(s.used) >= maxShards {
		return
	}
	if s.used == nil {
		s.used = map[string]bool{}
	}
	if s.used[channel] = true; !known {
		s.send((*redis.PubSub).SSubscribe, []string{channel})
	}
}

// Sweep drops the channels that nobody has added since the last Sweep.
func (s *Shards) Sweep() {
	s.mu.Lock()
	defer s.mu.Unlock()
	var unused []string
	for channel, used := range s.used {
		if s.used[channel] = false; !used {
			delete(s.used, channel)
			unused = append(unused, channel)
		}
	}
	s.send((*redis.PubSub).SUnsubscribe, unused)
}

// attach starts afresh on a connection, or on none. Whoever needs a channel adds it again.
func (s *Shards) attach(sub *redis.PubSub) {
	if s != nil {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.sub, s.used = sub, nil
	}
}

// send needs mu held. Each channel has a command of its own, since they are in different slots.
func (s *Shards) send(command func(*redis.PubSub, context.Context, ...string) error, channels []string) {
	if sub := s.sub; sub != nil && len(channels) > 0 {
		go func() {
			for _, channel := range channels {
				_ = command(sub, context.Background(), channel) // a failure shows in the listener's read
			}
		}()
	}
}
