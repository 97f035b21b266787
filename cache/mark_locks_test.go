package cache_test

import (
	"io/fs"
	"runtime"
	"slices"
	"testing"
	"time"

	"github.com/flightsrv/flightsrv/cache"
	"github.com/flightsrv/flightsrv/internal/must"
)

func TestWhatAReadOnlyProcessHasStreamedStays(t *testing.T) {
	for _, streamsFirst := range []bool{true, false} { // before the name moves, or after
		ctx, c := t.Context(), open(t)
		server := openAt(t, c.Location())
		server.Hook(func(op, _ string, call func() error) error {
			if !slices.Contains([]string{"load", "open", "stat", "list"}, op) {
				return fs.ErrPermission
			}
			return call()
		})
		id := must.Get(warm(t, c, "daily", "monday")).ID
		stream := func() { must.Get(server.Hold(ctx, id))() }
		isMarked := func() bool {
			_, err := c.Store().Stat(ctx, "uses/"+string(id)+".unstreamed")
			return err == nil
		}
		if streamsFirst {
			stream()
		}
		must.Get(warm(t, c, "daily", "tuesday"))
		must.Get(warm(t, c, "daily", "wednesday"))
		if stream(); isMarked() == streamsFirst {
			t.Errorf("before a collection, the mark is there: %t", isMarked())
		}
		if must.Get(c.Collect(ctx, cache.Policy{})); !has(t, c, "monday") || has(t, c, "tuesday") || isMarked() {
			t.Errorf("the cache has %s", census(t, c))
		}
		if must.Get(c.Collect(ctx, cache.Policy{Superseded: new(time.Duration(0))})); has(t, c, "monday") {
			t.Errorf("when asked, it leaves %s", census(t, c))
		}
		runtime.KeepAlive(server)
	}
}
