package upkeep

import (
	"testing"

	"github.com/fencepost/fencepost/internal/batch"
	"github.com/fencepost/fencepost/redislease/internal/calls"
)

// Every order of two requests' answers and the end of the call.
func TestL7IDIsGivenBackAfterWhateverMayHaveTakenIt(t *testing.T) {
	for events, want := range map[string]string{ // a: asked, y and n: answered and may or cannot hold, r: retired
		"r": "", "anr": "", "ayr": "r", "ar": "r", "arn": "r", "ary": "ry", "aayrn": "r", "aanry": "ry", "aaryy": "ryy", "ayrr": "r",
	} {
		var got string
		var event rune
		k := &Keeper{Submit: func(*batch.Op) { got += string(event) }, Releasing: func(int) {}}
		g := k.NewGrant("key", &calls.Terms{})
		for _, event = range events {
			switch event {
			case 'a':
				g.Asked()
			case 'r':
				g.Retire()
			default:
				g.Answered(event == 'y')
			}
		}
		if got != want {
			t.Errorf("after %q it was given back at %q, want %q", events, got, want)
		}
	}
}
