package client_test

import (
	"encoding/json"
	"errors"
	"net"
	"slices"
	"strings"
	"testing"

	"github.com/flightsrv/flightsrv/client"
	"github.com/flightsrv/flightsrv/flight"
)

// relist restarts a replica with another list.
func relist(t *testing.T, s server, uris []string) {
	s.stop()
	t.Cleanup(serveOn(must(net.Listen("unix", s.address)), s.dir, flight.Config{Replicas: uris}).stop)
}

func TestARunKeepsItsOrderAndItsReplicas(t *testing.T) {
	servers, uris := startReplicas(t, flight.Config{})
	c, r := servers[0].connect(t), client.Request{Dataset: "d", BatchSize: 10, Shards: 2, ShuffleWindow: 100}
	upload(t, c, "d", 0, 400, 4)
	resumeOf := func(c *client.Client, r client.Request) (resume *client.Resume) {
		for batch, err := range c.Batches(t.Context(), r) {
			if resume = &must(batch, err).Resume; batch.Step == 6 {
				break
			}
		}
		return resume
	}
	saved := resumeOf(c, r)
	if saved.Version != 2 || saved.Replicas != 3 {
		t.Fatalf("the run began as %+v", saved)
	}
	for _, s := range servers {
		relist(t, s, uris[:2])
	}
	resumed, later := r, r
	resumed.Resume, later.Epoch = saved, 1
	restarted := servers[1].connect(t)
	readIDs(t, restarted, resumed, func(int64) {})
	for c, want := range map[*client.Client]int{c: 3, restarted: 3, servers[1].connect(t): 2} {
		if got := resumeOf(c, later).Replicas; got != want {
			t.Errorf("the next epoch is dealt for %d replicas, want %d", got, want)
		}
	}

	first := r
	first.Order = 1
	whole := readIDs(t, c, first, func(int64) {})
	resumed.Resume = resumeOf(c, first)
	pinned := must(c.Plan(t.Context(), r)).Request
	pinned.Resume = resumed.Resume
	for _, r := range []client.Request{resumed, pinned} {
		if got := readIDs(t, c, r, func(int64) {}); !slices.Equal(got, whole[70:]) || must(c.Plan(t.Context(), r)).Request.Order != 1 {
			t.Errorf("an epoch of order 1 goes on with %v", got)
		}
	}
}

func TestAStoredTicketThatNamesNoOrderKeepsItsRows(t *testing.T) {
	servers, _ := startReplicas(t, flight.Config{})
	c, r := servers[0].connect(t), client.Request{Dataset: "d", BatchSize: 10, Shards: 2, ShuffleWindow: 100}
	upload(t, c, "d", 0, 400, 4)
	latest := readIDs(t, c, r, func(int64) {})
	r.Order = 1
	want := readIDs(t, c, r, func(int64) {})

	var stored client.Request
	ticket := strings.Replace(string(must(c.Plan(t.Context(), r)).Request.Ticket()), `"order":1,`, "", 1)
	if err := json.Unmarshal([]byte(ticket), &stored); err != nil || stored.Order != 0 || slices.Equal(want, latest) {
		t.Fatalf("%s does not tell the orders apart: %v", ticket, err)
	}
	for _, r := range []client.Request{stored, must(c.Plan(t.Context(), stored)).Request} {
		if got := readIDs(t, c, r, func(int64) {}); !slices.Equal(got, want) {
			t.Errorf("%s gives %v, want %v", r.Ticket(), got, want)
		}
	}
}

func TestAFreshRunFailsWhileTheReplicasListsDiffer(t *testing.T) {
	servers, uris := startReplicas(t, flight.Config{})
	early, r := servers[0].connect(t), client.Request{Dataset: "d", BatchSize: 10, Shards: 2, ShuffleWindow: 100}
	upload(t, early, "d", 0, 400, 4)
	must(early.Plan(t.Context(), r))
	relist(t, servers[2], uris[1:])

	// The early client has chosen already, and fails once the other ranks must have too.
	for _, c := range []*client.Client{servers[0].connect(t), servers[2].connect(t), servers[1].connect(t), early} {
		var last error
		for _, err := range c.Batches(t.Context(), r) {
			last = err
		}
		if !errors.Is(last, client.ErrInvalid) || !strings.Contains(last.Error(), "Replicas") {
			t.Errorf("the epoch ended with %v", last)
		}
		given := r
		given.Replicas = 3
		if ids := readIDs(t, servers[2].connect(t), given, func(int64) {}); len(ids) != 200 {
			t.Errorf("with a number of its own, a shard has %d rows", len(ids))
		}
	}
}
