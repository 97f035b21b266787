package client

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/flightsrv/flightsrv/internal/fault"
)

// retry repeats attempt while servers are away or busy. It tries each replica in turn, the preferred
// ones first, until the client's timeout. An attempt that makes progress restarts the timeout.
//
// "Denied" and "not found" may come from one replica alone, as with stale tokens or another cache. They
// are returned only once every replica has been tried.
func (c *Client) retry(ctx context.Context, preferred []*replica, attempt func(*replica) (progressed bool, _ error)) error {
	var since time.Time
	var refusal error
	for pause, round := time.Duration(0), c.replicas.ranked(preferred); ; {
		server := round[0]
		progressed, err := attempt(server)
		if progressed {
			refusal = nil
		}
		switch err = translate(ctx, err); {
		case errors.Is(err, ErrUnavailable):
			c.replicas.markFailed(server)
		case errors.Is(err, ErrDenied), errors.Is(err, ErrNotFound):
			refusal = cmp.Or(refusal, err)
		default:
			return err
		}
		if progressed || since.IsZero() {
			since, pause, round = time.Now(), 0, c.replicas.ranked(preferred)
		}
		if round = slices.DeleteFunc(round, func(other *replica) bool { return other == server }); len(round) > 0 {
			continue
		}
		if refusal != nil {
			return refusal
		} else if time.Since(since) >= c.timeout {
			return c.giveUp(server, err)
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(pause):
			pause, round = min(2*pause+10*time.Millisecond, 250*time.Millisecond), c.replicas.ranked(preferred)
		}
	}
}

func (c *Client) giveUp(last *replica, err error) error {
	if isBusy(err) {
		return err
	}
	who := "the server at " + c.uri
	if c.replicas.count() > 1 {
		who += ", like every replica of it,"
	}
	what := fmt.Sprintf("%s does not answer, and was tried for %s (%v)", who, c.timeout, err)
	if e, _ := errors.AsType[*Error](err); e.Reason != "" {
		return localError(fault.Stopped.Errorf("%s; see its log", what))
	}
	return localError(last.address.Explain(what, err))
}

// once is retry for a call that must not be repeated once it has begun.
func (c *Client) once(ctx context.Context, attempt func(*replica) (begun bool, _ error)) error {
	var outcome error
	err := c.retry(ctx, nil, func(server *replica) (bool, error) {
		begun, err := attempt(server)
		if begun {
			outcome, err = translate(ctx, err), nil
		}
		return false, err
	})
	return cmp.Or(err, outcome)
}
