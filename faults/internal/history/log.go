package history

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"sync/atomic"
)

// line is a call (In is set) or the return of the call with the same ID.
type line struct {
	ID  int64   `json:"id"`
	At  Time    `json:"at"`
	In  *Input  `json:"in,omitempty"`
	Out *Output `json:"out,omitempty"`
}

// Recorder appends one process's calls to a file. It is safe for concurrent use.
type Recorder struct {
	file *os.File
	last atomic.Int64
}

// NewRecorder starts a log at path.
func NewRecorder(path string) (*Recorder, error) {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return nil, fmt.Errorf("start a history: %w", err)
	}
	return &Recorder{file: file}, nil
}

// Begin records that a call is about to be made. Call end when it has returned.
func (r *Recorder) Begin(in Input) (end func(Output)) {
	id := r.last.Add(1)
	r.write(line{ID: id, At: Now(), In: &in})
	return func(out Output) { r.write(line{ID: id, At: Now(), Out: &out}) }
}

// Note records something that has just been seen.
func (r *Recorder) Note(in Input, out Output) {
	r.write(line{ID: r.last.Add(1), At: Now(), In: &in, Out: &out})
}

// write panics on an error, because a history with a gap proves nothing.
func (r *Recorder) write(l line) {
	text, err := json.Marshal(l)
	if err == nil {
		_, err = r.file.Write(append(text, '\n'))
	}
	if err != nil {
		panic("history: record a call: " + err.Error())
	}
}

// Close closes the file.
func (r *Recorder) Close() error { return r.file.Close() }

// Log follows the file of one process while it grows.
type Log struct {
	// Ops holds the calls read so far, in the order in which they were written.
	Ops []Op

	process, path string
	offset        int64
	open          map[int64]int // index in Ops of each call that has not returned
}

// Follow returns an empty Log for the file at path, which need not exist yet.
func Follow(process, path string) *Log {
	return &Log{process: process, path: path, open: map[int64]int{}}
}

// Read takes in the lines that have been finished since the last Read.
func (l *Log) Read() error {
	text, err := l.unread()
	if err != nil {
		return fmt.Errorf("read the history of %s: %w", l.process, err)
	}
	for {
		first, rest, whole := bytes.Cut(text, []byte{'\n'})
		if !whole {
			return nil
		}
		if err := l.add(first); err != nil {
			return fmt.Errorf("%s, at byte %d: %w", l.path, l.offset, err)
		}
		l.offset += int64(len(first)) + 1
		text = rest
	}
}

func (l *Log) unread() ([]byte, error) {
	file, err := os.Open(l.path)
	if os.IsNotExist(err) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	defer func() { _ = file.Close() }()
	if _, err := file.Seek(l.offset, io.SeekStart); err != nil {
		return nil, err
	}
	return io.ReadAll(file)
}

func (l *Log) add(text []byte) error {
	var ln line
	if err := json.Unmarshal(text, &ln); err != nil {
		return err
	}
	if ln.In != nil {
		l.open[ln.ID] = len(l.Ops)
		l.Ops = append(l.Ops, Op{Process: l.process, Call: ln.At, Return: Never, In: *ln.In, Out: Output{Result: Unknown}})
	}
	if ln.Out != nil {
		i, ok := l.open[ln.ID]
		if !ok {
			return fmt.Errorf("call %d returns but was never made", ln.ID)
		}
		l.Ops[i].Return, l.Ops[i].Out = ln.At, *ln.Out
		delete(l.open, ln.ID)
	}
	return nil
}
