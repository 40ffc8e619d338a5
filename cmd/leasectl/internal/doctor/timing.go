package doctor

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"
)

const (
	maxClockOffset = time.Second
	latencySamples = 21
	// sampleFor cuts the samples short on a slow link.
	sampleFor = time.Second
)

func (s server) clock(ctx context.Context) Finding {
	sent := time.Now()
	theirs, err := s.rdb.Time(ctx).Result()
	if err != nil {
		return unanswered("TIME", err)
	}
	doubt := time.Since(sent) / 2
	return judgeClock(theirs.Sub(sent.Add(doubt)), doubt)
}

func judgeClock(offset, doubt time.Duration) Finding {
	side := "ahead of"
	if offset < 0 {
		side = "behind"
	}
	detail := fmt.Sprintf("%v %s this machine, give or take %v", short(offset.Abs()), side, short(doubt))
	if offset.Abs()-doubt > maxClockOffset {
		return finding(Warn, detail, "Have NTP slew, not step, the clock of every Redis host: a jump forward ends leases early, and a failover to a slower clock can lower tokens.")
	}
	return finding(OK, detail, "")
}

func (s server) latency(ctx context.Context) Finding {
	var samples []time.Duration
	for start := time.Now(); len(samples) < latencySamples && (len(samples) == 0 || time.Since(start) < sampleFor); {
		sent := time.Now()
		if err := s.rdb.Ping(ctx).Err(); err != nil && !refused(err) { // a refusal is a round trip too
			return unanswered("PING", err)
		}
		samples = append(samples, time.Since(sent))
	}
	slices.Sort(samples)
	ttl := s.Lease.TTL
	return judgeLatency(samples[len(samples)/2], samples[len(samples)-1], ttl, ttl-cmp.Or(s.Lease.RenewEvery, ttl/3))
}

// judgeLatency compares round trips with slack, the time that a renewal has to succeed in.
func judgeLatency(median, worst, ttl, slack time.Duration) Finding {
	detail := fmt.Sprintf("median %v, worst %v; with a TTL of %v a renewal has %v", short(median), short(worst), ttl, short(slack))
	advice := fmt.Sprintf("Raise lease.ttl to %v or more, or move closer to Redis.", (time.Duration(10*float64(worst)*float64(ttl)/float64(slack)) + time.Second).Truncate(time.Second))
	switch {
	case median > slack/2:
		return finding(Fail, detail, advice)
	case worst > slack/10:
		return finding(Warn, detail, advice)
	}
	return finding(OK, detail, "")
}

func short(d time.Duration) time.Duration {
	if d < 10*time.Millisecond {
		return d.Round(10 * time.Microsecond)
	}
	return d.Round(time.Millisecond)
}
