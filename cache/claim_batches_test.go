package cache_test

import (
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/flightsrv/flightsrv/cache"
	"github.com/flightsrv/flightsrv/internal/must"
)

func TestConcurrentPartsShareClaimsAndEachIsProtected(t *testing.T) {
	const parts = 20
	for failing := range int64(3) { // which claim fails; 0 for none
		synctest.Test(t, func(t *testing.T) {
			process, _ := place(t, "bucket")
			must.Get(warm(t, process(), "d", "rows"))
			writer := process()
			var claims, failures atomic.Int64
			writer.Hook(func(op, name string, call func() error) error {
				if (op == "save" || op == "touch") && strings.HasPrefix(name, "claims/") {
					if time.Sleep(time.Second); claims.Add(1) == failing {
						return errInjected
					}
				}
				return call()
			})
			draft := writer.NewDraft(t.Context())
			defer draft.Discard()
			var staging sync.WaitGroup
			var stored [parts]bool
			for i := range parts {
				staging.Go(func() {
					if stored[i] = stage(t, draft, fmt.Sprint("part ", i)) == nil; !stored[i] {
						failures.Add(1)
					}
				})
				synctest.Wait()
			}
			if staging.Wait(); claims.Load() > 3 || failures.Load() != min(failing, 1) {
				t.Errorf("%d claims, and %d failures", claims.Load(), failures.Load())
			}
			must.Get(process().Collect(t.Context(), cache.Policy{}))
			for i, want := range stored {
				if has(t, process(), fmt.Sprint("part ", i)) != want {
					t.Errorf("when claim %d fails, part %d was stored (%t), but a collection leaves otherwise", failing, i, want)
				}
			}
		})
	}
}
