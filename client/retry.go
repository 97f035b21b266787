package client

import (
	"cmp"
	"context"
	"errors"
	"path"
	"slices"
	"time"

	"google.golang.org/grpc/metadata"

	"github.com/flightsrv/flightsrv/protocol"
)

// retry repeats attempt while servers are away or busy, or lack their store or room on their disk. It tries each
// replica in turn, until the client's timeout. An attempt that makes progress restarts that.
//
// "Denied" and "not found" may come from one replica alone, as with stale tokens or another cache. They
// are returned only once every replica has been tried.
func (c *Client) retry(ctx context.Context, attempt func(*replica) (progressed bool, _ error)) error {
	return (&waiting{client: c}).retry(ctx, nil, attempt)
}

// retry is [Client.retry], with some replicas that are tried first.
func (w *waiting) retry(ctx context.Context, preferred []*replica, attempt func(*replica) (progressed bool, _ error)) error {
	var refusal error
	replicas := w.client.replicas
	for round := replicas.ranked(preferred); ; {
		server := round[0]
		progressed, err := attempt(server)
		if progressed || err == nil {
			refusal = nil
			w.end()
		}
		switch err = translate(ctx, err); {
		case errors.Is(err, ErrUnavailable):
			replicas.markFailed(server)
			w.note(server, err)
		case errors.Is(err, ErrDenied), errors.Is(err, ErrNotFound):
			refusal = cmp.Or(refusal, err)
		default:
			return err
		}
		if w.since.IsZero() {
			w.since, round = time.Now(), replicas.ranked(preferred)
		}
		if round = slices.DeleteFunc(round, func(other *replica) bool { return other == server }); len(round) > 0 {
			continue
		} else if refusal != nil {
			return refusal
		}
		pause, err := w.endRound()
		if err != nil {
			return err
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(pause):
			round = replicas.ranked(preferred)
		}
	}
}

// once is retry for a call that must not be repeated once it has begun.
func (c *Client) once(ctx context.Context, attempt func(*replica) (begun bool, _ error)) error {
	var outcome error
	err := c.withTimeout(c.timeout).retry(ctx, func(server *replica) (bool, error) {
		begun, err := attempt(server)
		if begun {
			outcome, err = translate(ctx, err), nil
		}
		return false, err
	})
	return cmp.Or(err, outcome)
}

// withTimeout returns a view of the client whose calls wait that long, whether or not it has begun to read.
func (c *Client) withTimeout(d time.Duration) *Client {
	view := *c
	view.timeout, view.outageTimeout = d, d
	return &view
}

// withoutServerWait asks the server to report an outage at once, so that the client can say so, or turn to a replica.
func withoutServerWait(ctx context.Context, method string) context.Context {
	if isUpload := path.Base(method) == "DoPut" || path.Base(method) == "DoExchange"; isUpload { // it could not be repeated
		return ctx
	}
	return metadata.AppendToOutgoingContext(ctx, protocol.NoWaitHeader, "true")
}
