package sqlstore

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/fencepost/fencepost/fencedstore"
	"github.com/fencepost/fencepost/fencedstore/internal/contract"
	"github.com/fencepost/fencepost/internal/nilcheck"
)

// RefusedState is the SQLSTATE with which a protected table refuses a write,
// and fencepost_fence a token.
const RefusedState = "ZF001"

const (
	invalidParameterState = "22023"
	noRightState          = "42501"
)

// belowTheFence is anchored, since a name comes later and could say anything.
var belowTheFence = regexp.MustCompile(`^token (\d+) is below the fence (\d+) `)

// Refused takes the error of a statement that h ran on a protected table, or of
// its commit. If the table refused it, Refused calls h.Lose and returns an error that matches
// [fencedstore.ErrFenced]. It returns any other error, and nil, as it is.
//
// A writer that has called [Store.Guard] is never refused the rows of its name.
func (s *Store) Refused(h fencedstore.Holder, err error) error {
	state, text := postgresError(err)
	if state != RefusedState {
		return err
	}
	if nilcheck.IsNil(h) {
		return wrap("refused", errors.Join(contract.Invalid("the holder is nil"), err))
	}
	refusal := fmt.Errorf("%w: %w", fencedstore.ErrFenced, err)
	if match := belowTheFence.FindStringSubmatch(text); match != nil {
		var fenced fencedstore.FencedError
		fenced.Token, _ = strconv.ParseInt(match[1], 10, 64) // both were bigints
		fenced.Max, _ = strconv.ParseInt(match[2], 10, 64)
		refusal = fmt.Errorf("%w (%w)", &fenced, err)
	}
	refusal = s.report.Done(context.Background(), contract.Call{
		Op: contract.OpSave, Name: h.Name(), Token: h.Token(), Start: time.Now(), Err: refusal,
	})
	h.Lose(refusal)
	return refusal
}

// postgresError returns err's SQLSTATE, and what one of our functions said.
func postgresError(err error) (state, text string) {
	var postgres interface {
		error
		SQLState() string
	}
	if !errors.As(err, &postgres) {
		return "", ""
	}
	text = postgres.Error()
	if _, ours, found := strings.Cut(text, "fencepost: "); found {
		text = ours
	}
	return postgres.SQLState(), text
}
