package flight

import (
	"testing"
	"time"

	"github.com/flightsrv/flightsrv/protocol"
)

func TestEachCallerHasAQuotaOfHolds(t *testing.T) {
	q, start := newHoldQuota(1), time.Now()
	for i, step := range []struct {
		before       func()
		caller, hold string
		fits         bool
	}{
		{func() {}, "a", "x", true},
		{func() {}, "a", "x", true},
		{func() {}, "b", "y", true},
		{func() { q.expire(start.Add(protocol.HoldLife)) }, "a", "y", false},
		{func() { q.release("a", "x") }, "a", "y", true},
		{func() { q.expire(start.Add(2 * protocol.HoldLife)) }, "a", "z", true},
	} {
		step.before()
		if err := q.take(step.caller, step.hold, start); (err == nil) != step.fits {
			t.Fatalf("step %d: %v", i, err)
		}
	}
}
