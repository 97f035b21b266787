package remote

import (
	"context"
	"errors"
	"math/rand/v2"
	"net"
	"net/http"
	"time"
)

// Attempts is how often a request is sent before its failure counts.
const Attempts = 7

type oneAttemptKey struct{}

func withOneAttempt(ctx context.Context) context.Context {
	return context.WithValue(ctx, oneAttemptKey{}, true)
}

// AttemptsFor returns Attempts, or 1 for a probe.
func AttemptsFor(ctx context.Context) int {
	if ctx.Value(oneAttemptKey{}) != nil {
		return 1
	}
	return Attempts
}

const firstBackoff = 100 * time.Millisecond

// Backoff returns how long to wait after an attempt failed with err. The first attempt is number 1.
// A request that times out is tried only once more; after that, Backoff returns err.
func Backoff(attempt int, err error) (time.Duration, error) {
	if netErr, ok := errors.AsType[net.Error](err); ok && netErr.Timeout() && attempt > 1 {
		return 0, err
	}
	// The delays always add up to over a second, since some stores take one write a second to a key.
	mean := firstBackoff << (min(attempt, Attempts) - 1)
	return mean/2 + rand.N(mean), nil
}

// Retry runs a request, and runs it again after a [Backoff] for as long as its error is transient.
func Retry(ctx context.Context, isTransient func(error) bool, request func() error) error {
	for attempt := 1; ; attempt++ {
		err := request()
		if err == nil || attempt == AttemptsFor(ctx) || !isTransient(err) {
			return err
		}
		delay, err := Backoff(attempt, err)
		if err != nil {
			return err
		}
		select {
		case <-time.After(delay):
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// IsTransient reports whether a request that got an HTTP status may succeed if it is sent again.
func IsTransient(status int) bool {
	switch status {
	case http.StatusRequestTimeout, http.StatusTooManyRequests, http.StatusInternalServerError,
		http.StatusBadGateway, http.StatusServiceUnavailable, http.StatusGatewayTimeout:
		return true
	}
	return false
}
