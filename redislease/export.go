package redislease

import (
	"context"
	"encoding/base64"
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"time"

	"github.com/fencepost/fencepost/redislease/internal/calls"
)

// Export renews the lease, ends it here with ErrReleased, and returns a handle
// with which Resume takes it over in any process. The name is not freed: unless
// it is resumed, the lease expires after its TTL and cools as usual. A Release
// afterwards does nothing. If the renewal fails, the lease is as it was.
//
// The handle is safe in a URL or a header. Whoever has it can take the lease.
func (l *Lease) Export(ctx context.Context) (handle string, err error) {
	if err := l.Renew(ctx); err != nil {
		return "", err
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	now := time.Now()
	if !l.live(now) {
		return "", l.err
	}
	l.grant.Export()
	l.end(ErrReleased, now)
	l.conclude(nil, now)
	return export{name: l.name, id: l.grant.ID, token: l.token, kind: l.grant.Terms.Kind}.handle(l.c.opts.Prefix), nil
}

// Resume takes over a lease that was exported, ahead of the line. The new lease
// has a higher token, and the same limit, slot and minimum hold. Its TTL and
// the rest come from this client and opts.
//
// A handle works once, and only until its lease expires: after that the error is
// ErrLost. A handle that is damaged or has another prefix is ErrInvalid. If Redis's
// answer is lost, Resume asks again for up to the TTL. One that fails even so, or
// is cancelled, frees nothing, but may have used the handle.
func (c *Client) Resume(ctx context.Context, handle string, opts ...Option) (lease *Lease, err error) {
	e, err := readHandle(handle, c.opts.Prefix)
	if err != nil {
		return nil, fmt.Errorf("redislease: resume: %w", err)
	}
	if !Plain(opts...) {
		return nil, failed("resume", e.name, invalid("the handle decides the kind of lease: drop WithShared, WithPermits, WithMinHold and WithReentry"))
	}
	return c.acquire(ctx, request{name: e.name, Kind: e.kind, resumes: &e}, opts)
}

// export is a grant that its holder has passed on.
type export struct {
	name, id string
	token    int64
	kind     calls.Kind
}

// A handle is this header, the name, and a checksum of both, in URL-safe base64.
type handleHeader struct {
	Format  uint8
	Prefix  uint32 // its checksum
	ID      [calls.IDLength]byte
	Token   int64
	Permits uint16
	Shared  bool
	MinHold time.Duration
}

const handleFormat = 1

func (e export) handle(prefix string) string {
	data, _ := binary.Append(nil, binary.BigEndian, handleHeader{ // its size is fixed
		Format: handleFormat, Prefix: crc32.ChecksumIEEE([]byte(prefix)), ID: [calls.IDLength]byte([]byte(e.id)), Token: e.token,
		Permits: uint16(e.kind.Permits), Shared: e.kind.Shared, MinHold: e.kind.MinHold,
	})
	data = append(data, e.name...)
	return base64.RawURLEncoding.EncodeToString(binary.BigEndian.AppendUint32(data, crc32.ChecksumIEEE(data)))
}

func readHandle(handle, prefix string) (export, error) {
	var h handleHeader
	data, err := base64.RawURLEncoding.Strict().DecodeString(handle)
	nameAt, sumAt := binary.Size(h), len(data)-crc32.Size
	if err != nil || sumAt <= nameAt || crc32.ChecksumIEEE(data[:sumAt]) != binary.BigEndian.Uint32(data[sumAt:]) {
		return export{}, invalid("the handle is damaged: pass all of the text that Export returned, unchanged")
	}
	_, _ = binary.Decode(data, binary.BigEndian, &h) // data is long enough
	switch {
	case h.Format != handleFormat:
		return export{}, invalid("the handle has format %d, which this release cannot read: upgrade fencepost", h.Format)
	case h.Prefix != crc32.ChecksumIEEE([]byte(prefix)):
		return export{}, invalid("the handle is not of the prefix %q: resume it with a client that has the exporter's", prefix)
	}
	return export{
		name: string(data[nameAt:sumAt]), id: string(h.ID[:]), token: h.Token,
		kind: calls.Kind{Permits: int(h.Permits), Shared: h.Shared, MinHold: h.MinHold},
	}, nil
}
