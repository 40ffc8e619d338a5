package sqlstore

import (
	"context"
	"fmt"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/fencepost/fencepost/fencedstore/internal/contract"
)

// statements are the store's SQL, in one dialect and for one set of options.
type statements struct {
	raise, plainGuard            statement
	save, delete, copy, trim     statement
	state, lockedState           statement
	get, history, names          statement
	sweepable                    statement
	sweep                        []statement
	probe, touch                 statement
	guard                        statement // this and the next are only in PostgreSQL
	writeMark, endFrozen, retire statement

	// historyApart says that a save needs copy before it and trim after it.
	historyApart bool
	// withHistory is for saving to a name that has a history, if Keep is not set. That
	// history keeps its length, and the usual save does not touch such a name.
	withHistory *statements
}

// A statement is SQL, and the parameters that its placeholders stand for.
type statement struct {
	sql    string
	params []parameter
}

// values are what a statement's parameters are taken from.
type values struct {
	name           string
	token, expect  int64
	least          int64 // the lowest fence that the write can have left
	entry          contract.Entry
	key            []byte // what the window must not contain
	data           []byte
	before, limit  int64
	withData, lift int64
	since, until   time.Time // when the call began, and when its caller gives up
}

// waitingIn starts the clocks of a call that may have to wait for a predecessor.
func (v *values) waitingIn(ctx context.Context) *values {
	v.since = time.Now()
	v.until, _ = ctx.Deadline()
	return v
}

type parameter struct {
	postgresType string
	value        func(*values) any
}

func parameterNamed(name string) parameter {
	switch name {
	case ":name":
		return parameter{"bytea", func(v *values) any { return []byte(v.name) }}
	case ":key":
		return parameter{"bytea", func(v *values) any { return v.key }}
	case ":entry":
		return parameter{"bytea", func(v *values) any { return v.entry[:] }}
	case ":data":
		return parameter{"bytea", func(v *values) any { return v.data }}
	case ":token":
		return parameter{"bigint", func(v *values) any { return v.token }}
	case ":least":
		return parameter{"bigint", func(v *values) any { return v.least }}
	case ":expect":
		return parameter{"bigint", func(v *values) any { return v.expect }}
	case ":before":
		return parameter{"bigint", func(v *values) any { return v.before }}
	case ":limit":
		return parameter{"bigint", func(v *values) any { return v.limit }}
	case ":lift":
		return parameter{"bigint", func(v *values) any { return v.lift }}
	case ":waited":
		return parameter{"bigint", func(v *values) any { return time.Since(v.since).Milliseconds() }}
	case ":left":
		return parameter{"bigint", func(v *values) any { return max(0, time.Until(v.until).Milliseconds()) }}
	case ":withData":
		return parameter{"bigint", func(v *values) any { return v.withData }}
	}
	panic("sqlstore: a statement has the unknown parameter " + name)
}

func (s statement) bind(v *values) []any {
	args := make([]any, len(s.params))
	for i, p := range s.params {
		args[i] = p.value(v)
	}
	return args
}

func compile(d Dialect, syn syntax, set contract.Settings) *statements {
	if set.Keep > 0 {
		return compileFor(d, syn, set, "{greatest}(oldest, :expect + 2 - "+strconv.Itoa(set.Keep)+")", "", set.Keep > 1)
	}
	s := compileFor(d, syn, set, ":expect + 1", "(oldest >= version OR data_until <= {now}) AND", false)
	s.withHistory = compileFor(d, syn, set, "oldest + 1", "", true)
	return s
}

// compileFor takes the SQL for a save's oldest version and for any further condition
// on it, and whether a save leaves a history.
func compileFor(d Dialect, syn syntax, set contract.Settings, nextOldest, mayTrim string, history bool) *statements {
	keepFor := set.KeepFor
	if keepFor == 0 {
		keepFor = contract.Forever
	}
	empty := `''`
	if d == SQLite {
		empty = `x''`
	}
	retiredBefore := "0"
	if set.FenceFor != contract.Forever {
		retiredBefore = after(syn.now, -set.FenceFor)
	}
	c := compiler{
		numbered: d == Postgres,
		phrases: strings.NewReplacer(
			"{keyIsNew}", syn.keyIsNew, "{remember}", syn.remember, "{latest}", syn.latest,
			"{nextOldest}", nextOldest, "{mayTrim}", mayTrim, "{onFence}", syn.onFence, "{onCopy}", syn.onCopy),
		words: strings.NewReplacer(
			"{now}", syn.now, "{greatest}", syn.greatest, "{empty}", empty,
			"{format}", strconv.Itoa(format),
			"{window}", strconv.Itoa(contract.WindowLen*contract.EntryLen),
			"{dataUntil}", after(syn.now, keepFor),
			"{fenceUntil}", after(syn.now, set.FenceFor),
			"{savedFenceUntil}", after(syn.now, keepFor, set.FenceFor),
			"{retiredBefore}", retiredBefore,
			"{raise}", syn.table(set.Prefix, "_raise"),
			"{retire}", syn.table(set.Prefix, "_retire"),
			"{evict}", syn.table(set.Prefix, "_evict"),
			"{predecessors}", syn.table(set.Prefix, "_predecessors"),
			"{checkpoints}", syn.table(set.Prefix, checkpointsTable),
			"{history}", syn.table(set.Prefix, historyTable)),
	}
	s := &statements{
		raise: c.compile(raiseSQL), plainGuard: c.compile(raiseSQL),
		save: c.compile(saveSQL), delete: c.compile(deleteSQL), copy: c.compile(copySQL), trim: c.compile(trimSQL),
		state: c.compile(stateSQL), lockedState: c.compile(lockedStateSQL),
		get: c.compile(getSQL), history: c.compile(historySQL), names: c.compile(namesSQL),
		sweepable:    c.compile(sweepableSQL),
		sweep:        []statement{c.compile(expireSQL), c.compile(trimSQL), c.compile(forgetSQL)},
		probe:        c.compile(probeSQL),
		touch:        c.compile(touchSQL),
		historyApart: history,
	}
	if d == Postgres {
		s.guard, s.plainGuard = c.compile(guardPostgresSQL), c.compile(plainGuardPostgresSQL)
		s.sweep = append(s.sweep, c.compile(forgetRetiredPostgresSQL))
		s.retire = c.compile(retirePostgresSQL)
		s.writeMark, s.endFrozen = c.compile(writeMarkPostgresSQL), c.compile(endFrozenPostgresSQL)
		if s.historyApart {
			s.save, s.historyApart = c.compile(saveAllPostgresSQL), false
		}
	}
	return s
}

// after returns SQL for the time when the spans, end to end from now, are over.
func after(now string, spans ...time.Duration) string {
	var sum int64
	for _, span := range spans {
		if span == contract.Forever {
			return strconv.FormatInt(math.MaxInt64, 10)
		}
		sum += span.Microseconds()
	}
	return fmt.Sprintf("(%s + %d)", now, sum)
}

type compiler struct {
	numbered       bool // $1, $2 rather than ?, ?
	phrases, words *strings.Replacer
}

var parameterPattern = regexp.MustCompile(`:[a-z][A-Za-z]*`)

func (c compiler) compile(template string) statement {
	var (
		s    statement
		seen []string
	)
	sql := strings.Join(strings.Fields(c.phrases.Replace(template)), " ")
	sql = parameterPattern.ReplaceAllStringFunc(sql, func(name string) string {
		p := parameterNamed(name)
		if !c.numbered {
			s.params = append(s.params, p)
			return "?"
		}
		if !slices.Contains(seen, name) {
			seen, s.params = append(seen, name), append(s.params, p)
		}
		return fmt.Sprintf("CAST($%d AS %s)", slices.Index(seen, name)+1, p.postgresType)
	})
	// Table names go in last and in one pass, so nothing in a prefix is read as
	// a part of the template.
	s.sql = c.words.Replace(sql)
	return s
}
