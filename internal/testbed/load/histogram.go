package load

import (
	"sync"
	"time"

	hdrhistogram "github.com/HdrHistogram/hdrhistogram-go"
)

const longestRecorded = 24 * time.Hour

// A Histogram records durations from many goroutines, to three digits.
type Histogram struct {
	mu     sync.Mutex
	values *hdrhistogram.Histogram // µs
}

// Record adds d.
func (h *Histogram) Record(d time.Duration) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.values == nil {
		h.values = hdrhistogram.New(1, longestRecorded.Microseconds(), 3)
	}
	_ = h.values.RecordValue(min(max(d, 0), longestRecorded).Microseconds()) // only a value out of range is refused
}

// Count returns how many durations were recorded.
func (h *Histogram) Count() int64 {
	return read(h, (*hdrhistogram.Histogram).TotalCount)
}

// At returns a percentile in milliseconds: 0 is the least, and 100 the most.
func (h *Histogram) At(percent float64) float64 {
	return float64(read(h, func(v *hdrhistogram.Histogram) int64 { return max(v.ValueAtPercentile(percent), v.Min()) })) / 1000
}

// Mean returns the mean in milliseconds.
func (h *Histogram) Mean() float64 { return read(h, (*hdrhistogram.Histogram).Mean) / 1000 }

// read returns zero if nothing was recorded.
func read[T int64 | float64](h *Histogram, measure func(*hdrhistogram.Histogram) T) T {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.values == nil {
		return 0
	}
	return measure(h.values)
}
