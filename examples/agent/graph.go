package main

import (
	"fmt"
	"slices"
	"strings"
)

// state is all that a thread knows. It is checkpointed after each step.
type state struct {
	Thread string   `json:"thread"`
	Next   string   `json:"next"` // the node to run, or end
	Path   []string `json:"path"` // the nodes that have run
	Amount int      `json:"amount"`
	Drafts int      `json:"drafts"`
	Reply  string   `json:"reply"`
}

const (
	entry   = "plan"
	approve = "approve" // runs only once a person has
	end     = "end"
)

// A node changes the state, chooses the next node, and may ask for one side effect.
type node func(s *state) (effect string)

// graph answers a customer who wants a refund:
//
//	plan ─► refund ─► draft ─► review ─► send ─► end
//	 │        ▲         ▲        │
//	 └─► approve        └────────┘
//
// Its nodes are plain deterministic functions, where a real agent would call a
// model.
var graph = map[string]node{
	"plan": func(s *state) string {
		for _, b := range []byte(s.Thread) {
			s.Amount = (7*s.Amount + int(b)) % 100
		}
		s.Next = "refund"
		if strings.HasSuffix(s.Thread, "/large") {
			s.Amount, s.Next = s.Amount+1000, approve
		}
		return ""
	},
	approve: func(s *state) string {
		s.Next = "refund"
		return ""
	},
	"refund": func(s *state) string {
		s.Next = "draft"
		return fmt.Sprintf("refund $%d", s.Amount)
	},
	"draft": func(s *state) string {
		s.Drafts++
		s.Reply = fmt.Sprintf("We have refunded $%d.", s.Amount)
		if s.Drafts > 1 {
			s.Reply = "Sorry for the trouble. " + s.Reply
		}
		s.Next = "review"
		return ""
	},
	"review": func(s *state) string {
		s.Next = "send"
		if s.Amount >= 50 && s.Drafts < 2 {
			s.Next = "draft"
		}
		return ""
	},
	"send": func(s *state) string {
		s.Next = end
		return "mail: " + s.Reply
	},
}

func newState(thread string) state { return state{Thread: thread, Next: entry} }

// step runs the next node.
func (s state) step() (next state, effect string, err error) {
	run, ok := graph[s.Next]
	if !ok {
		return s, "", fmt.Errorf("the graph has no node %q", s.Next)
	}
	s.Path = append(slices.Clone(s.Path), s.Next)
	effect = run(&s)
	return s, effect, nil
}

// effectKey is the idempotency key of the next step's side effect. It comes from
// the checkpoint alone, never from the worker or its token, so whoever repeats
// the step repeats the key.
func (s state) effectKey() string {
	return fmt.Sprintf("%s/%d/%s", s.Thread, len(s.Path)+1, s.Next)
}
