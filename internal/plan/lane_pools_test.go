package plan

import (
	"errors"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/flightsrv/flightsrv/internal/plan/order"
	"github.com/flightsrv/flightsrv/internal/sys/budget"
)

func TestAPlanThatLoadsATileDoesNotWaitForItself(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const part = 1 << 20
		m := newMemo(10*part, budget.NewMemory(10*part))
		var computed atomic.Int64
		for i, key := range []string{"a", "b"} { // the plan must wait for the first to end, and its tile for the second
			other := m.newHolder()
			succeed(t, keep(t.Context(), other, key, 4*part, &computed))
			time.AfterFunc(time.Duration(i+1)*time.Second, other.release)
		}
		h, pools, began, errRead := m.newHolder(), newLanePools(m), time.Now(), errors.New("the tile got its memory")
		err := pools.whilePlanning(t.Context(), h, func() error {
			if err := keep(t.Context(), h, "plan", 3*part, &computed); err != nil {
				return err
			}
			_, err := pools.load(t.Context(), laneOf{}, "tile", nil, func(reserve reserver) (*order.Tile, error) {
				if err := reserve(4 * part); err != nil {
					return nil, err
				}
				return nil, errRead
			})
			return err
		})
		if !errors.Is(err, errRead) || time.Since(began) >= budget.MaxWait {
			t.Errorf("after %s: %v", time.Since(began), err)
		}
	})
}
