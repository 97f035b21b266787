package client_test

import (
	"errors"
	"slices"
	"testing"

	"github.com/flightsrv/flightsrv/client"
)

func TestAClientHoldsWhatItHasPlannedOrRead(t *testing.T) {
	request := client.Request{Dataset: "rows", BatchSize: 4}
	for name, c := range map[string]struct {
		use func(*client.Client)
		end func(trainer *client.Client, id string)
	}{
		"planned, and closed": {
			func(c *client.Client) { must(c.Plan(t.Context(), request)) },
			func(c *client.Client, _ string) { _ = c.Close() },
		},
		"read, and released": {
			func(c *client.Client) { must(c.Rows(t.Context(), request, 3)).Release() },
			func(c *client.Client, id string) { must(c.Release(t.Context(), id)) },
		},
		"planned, and removed": {
			func(c *client.Client) { must(c.Plan(t.Context(), request)) },
			func(c *client.Client, id string) { must(c.Remove(t.Context(), id)) },
		},
	} {
		t.Run(name, func(t *testing.T) {
			s, trainer := start(t)
			id := upload(t, trainer, "rows", 0, 10, 1).ID
			c.use(trainer)
			s.stop()
			s = startServer(s.dir, s.address)
			defer s.stop()

			other := s.connect(t)
			if must(other.Remove(t.Context(), "rows")).Deleted {
				t.Fatal("another client deleted a dataset that is held")
			}
			must(trainer.Plan(t.Context(), client.Request{Dataset: id}))
			c.end(trainer, id)
			if _, err := other.Inspect(t.Context(), id); !errors.Is(err, client.ErrNotFound) {
				t.Fatalf("after the last hold: %v", err)
			}
		})
	}
}

func TestAClientHoldsTheDatasetThatHasItsClasses(t *testing.T) {
	s, c := start(t)
	upload(t, c, "train", 10, 5, 1)
	upload(t, c, "test", 13, 3, 1)
	encoding := client.Encoding{ClassSource: client.ClassSource{Datasets: []string{"train"}}, Unseen: "-1"}
	request := client.Request{Dataset: "test", Transforms: []client.Transform{{Encode: map[string]client.Encoding{"id": encoding}}}}
	batch := must(c.Rows(t.Context(), request, 0, 1, 2))
	defer batch.Release()
	if got := must(client.Values[int64](must(batch.Tensor("id")))); !slices.Equal(got, []int64{3, 4, -1}) {
		t.Fatalf("the numbers are %v", got)
	}
	if must(s.connect(t).Remove(t.Context(), "train")).Deleted {
		t.Fatal("the classes were deleted")
	}
}
