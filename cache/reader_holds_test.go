package cache_test

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/google/uuid"

	"github.com/flightsrv/flightsrv/cache"
	"github.com/flightsrv/flightsrv/internal/fault"
	"github.com/flightsrv/flightsrv/internal/must"
	"github.com/flightsrv/flightsrv/protocol"
)

func TestARemovedDatasetGoesOnceItsReadersHoldRunsOut(t *testing.T) {
	ctx, c := t.Context(), open(t)
	id := must.Get(warm(t, c, "a", "rows")).ID
	if !must.Get(c.HoldFor(ctx, uuid.NewString(), id)) || must.Get(c.Remove(ctx, "a")).Deleted {
		t.Fatal("the dataset is not held")
	}
	file := must.Get(filepath.Glob(filepath.Join(c.Location(), "leases", "*")))[0]
	for _, step := range []struct {
		age  time.Duration
		want string
	}{
		{protocol.HoldLife / 2, "doomed:1 keys:1 leases:1 manifests:1 parts:1"},
		{protocol.HoldLife + time.Second, ""},
	} {
		at := time.Now().Add(-step.age)
		if err := errors.Join(os.Chtimes(file, at, at), c.ExpireHolds(ctx)); err != nil {
			t.Fatal(err)
		} else if got := census(t, c); got != step.want {
			t.Fatalf("after %s: %s", step.age, got)
		}
	}
}

func TestABadHoldWritesNothing(t *testing.T) {
	ctx, c := t.Context(), open(t)
	id, holder := must.Get(warm(t, c, "a", "rows")).ID, uuid.NewString()
	before := census(t, c)
	for _, bad := range [][2]string{{"", string(id)}, {"sub/" + holder, string(id)}, {holder + ".x", string(id)}, {holder, "a"}} {
		if _, err := c.HoldFor(ctx, bad[0], cache.ID(bad[1])); !errors.Is(err, fault.Invalid) {
			t.Errorf("%q: %v", bad, err)
		}
	}
	if must.Get(c.HoldFor(ctx, holder, cache.ID(strings.Repeat("0", 64)))) || census(t, c) != before {
		t.Fatalf("the cache has %s", census(t, c))
	}
}
