package remote

import (
	"context"
	"errors"
	"net/http"
	"sync"
	"time"

	"github.com/flightsrv/flightsrv/internal/fault"
)

const (
	searchTimeout = time.Minute
	// Outside its cloud, an SDK waits for seconds on a metadata service. Reads wait only this long, and then try unsigned.
	searchPatience = 500 * time.Millisecond
	searchAgain    = 10 * time.Second // how long a search that found nothing counts
	// A credential service that answers 503 is no wrong setting, so even the first request waits for it.
	busyPatience = 45 * time.Second
)

// Credentials decides whether requests are signed, so that a public bucket needs neither credentials nor an option.
type Credentials struct {
	Cloud  string // its name in messages
	Remedy string // how to provide credentials
	// Find makes the SDK look for credentials. It is called before the first request, and again only if it failed.
	Find     func(ctx context.Context) error
	Renewals Renewals // of the credentials that Find has found

	mu     sync.Mutex
	latest *search
}

type search struct {
	patience time.Time
	done     chan struct{} // closed once the fields below are set
	err      error
	ended    time.Time
}

// search returns the latest search. It starts one if there is none, or if the latest is stale.
func (c *Credentials) search(stale *search) *search {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.latest == stale {
		s := &search{patience: time.Now().Add(searchPatience), done: make(chan struct{})}
		c.latest = s
		go func() {
			ctx, cancel := context.WithTimeout(context.Background(), searchTimeout)
			defer cancel()
			s.err = c.Find(ctx)
			s.ended = time.Now()
			close(s.done)
		}()
	}
	return c.latest
}

func (s *search) isSlow() bool {
	select {
	case <-s.done:
		return false
	default:
	}
	select {
	case <-s.done:
		return false
	case <-time.After(time.Until(s.patience)):
		return true
	}
}

// do runs a request, signed if there are credentials. A read is also tried unsigned while the search is slow,
// and after a refusal, since a public bucket may reject credentials that have expired or are another organisation's.
func (c *Credentials) do(ctx context.Context, isRead bool, request func(signed bool) error) error {
	s := c.search(nil)
	if isRead && s.isSlow() {
		if err := request(false); isAboutObject(err) {
			return err
		}
	}
	for began := time.Now(); ; s = c.search(s) {
		select {
		case <-s.done:
		case <-ctx.Done():
			return ctx.Err()
		}
		if s.err == nil {
			return c.doSigned(isRead, request)
		}
		age := time.Since(s.ended)
		service, isOutage := errors.AsType[CredentialsOutage](s.err)
		switch err := request(false); {
		case !isRefusal(err):
			return err
		case !isOutage && age < searchAgain:
			return fault.Denied.Errorf("%w (%s); %s", missingCredentials(c.Cloud), s.err.Error(), c.Remedy)
		case !isOutage, age >= quickRenewal:
		case !service.IsBusy || time.Since(began) >= busyPatience || AttemptsFor(ctx) == 1:
			return service
		default:
			select {
			case <-time.After(quickRenewal - age):
			case <-ctx.Done():
			}
		}
	}
}

// doSigned blames a refusal on the credential service, if the credentials have expired because that fails.
func (c *Credentials) doSigned(isRead bool, request func(signed bool) error) error {
	before, _ := c.Renewals.state()
	err := request(true)
	after, failure := c.Renewals.state()
	if isRefusal(err) && after != before { // it may have been signed with the old ones
		err = request(true)
		_, failure = c.Renewals.state()
	}
	if !isRefusal(err) {
		return err
	}
	if isRead {
		if unsigned := request(false); isAboutObject(unsigned) {
			return unsigned
		}
	}
	if service, isOutage := errors.AsType[CredentialsOutage](failure); isOutage {
		return service
	} else if failure != nil {
		return fault.Denied.Errorf("%w that are still valid (%s); %s", missingCredentials(c.Cloud), failure.Error(), c.Remedy)
	}
	return err
}

type missingCredentials string

func (cloud missingCredentials) Error() string {
	return "no " + string(cloud) + " credentials were found"
}

// isAboutObject reports whether a read's outcome would be the same with any credentials that allow it.
func isAboutObject(err error) bool {
	return err == nil || Status(err) == http.StatusNotFound || Status(err) == http.StatusPreconditionFailed
}

func isRefusal(err error) bool {
	_, isMissing := errors.AsType[missingCredentials](err)
	return isMissing || Status(err) == http.StatusForbidden || Status(err) == http.StatusUnauthorized
}
