package client_test

import (
	"errors"
	"slices"
	"testing"

	"github.com/flightsrv/flightsrv/client"
)

func TestRowsComeByIndex(t *testing.T) {
	_, c := start(t)
	upload(t, c, "d", 0, 100, 4)
	for filter, want := range map[string][]int64{"": {7, 0, 7, 49}, "id % 2 == 1": {15, 1, 15, 99}} {
		batch := must(c.Rows(t.Context(), client.Request{Dataset: "d", Filter: filter}, 7, 0, 7, 49))
		if got := stepOf(t, batch).ids; !slices.Equal(got, want) {
			t.Errorf("with the filter %q, got %v, want %v", filter, got, want)
		}
	}
	for _, indices := range [][]int64{{100}, {3, -1}, {}} {
		if _, err := c.Rows(t.Context(), client.Request{Dataset: "d"}, indices...); !errors.Is(err, client.ErrInvalid) {
			t.Errorf("the indices %v gave %v", indices, err)
		}
	}
}
