package client

import (
	"errors"
	"fmt"
	"log/slog"
	"time"

	"github.com/flightsrv/flightsrv/internal/fault"
)

const (
	quietFor     = time.Second // a shorter wait is not worth a line in the log
	remindEvery  = time.Minute
	longestPause = time.Second
)

// waiting is one call's wait for a server, or for what the server needs.
type waiting struct {
	client *Client

	since, logged time.Time // zero until a failure, and until it is logged
	awaited       string    // as it was logged
	cause         *Error    // the most telling failure of this round
	server        *replica  // that it came from
}

func (w *waiting) limit() time.Duration {
	if w.client.isReading.Load() {
		return w.client.outageTimeout
	}
	return w.client.timeout
}

// note takes a failure. One that a server has explained says more than a connection's.
func (w *waiting) note(server *replica, err error) {
	e, ok := errors.AsType[*Error](err)
	if !ok {
		e = localError(err)
	}
	if w.cause == nil || !w.cause.isOutage() || e.isOutage() {
		w.cause, w.server = e, server
	}
}

func (e *Error) isOutage() bool {
	return e.Reason == string(fault.Outage) || e.Reason == string(fault.DiskFull)
}

// endRound is called when every replica has failed. It returns the pause before the next round, or the final error.
func (w *waiting) endRound() (time.Duration, error) {
	waited := time.Since(w.since)
	if waited >= w.limit() {
		return 0, w.giveUp()
	}
	if awaited := w.describe(); waited >= quietFor && (awaited != w.awaited || time.Since(w.logged) >= remindEvery) {
		w.awaited, w.logged = awaited, time.Now()
		w.log().Warn("flightsrv: waiting for "+awaited, "waited", waited.Round(time.Second), "limit", w.limit(), "error", w.cause.Error())
	}
	w.cause = nil
	return min(waited/8+10*time.Millisecond, longestPause), nil
}

// end is called when the call goes on.
func (w *waiting) end() {
	if !w.logged.IsZero() {
		w.log().Warn("flightsrv: going on, after waiting for "+w.awaited, "waited", time.Since(w.since).Round(time.Second))
	}
	*w = waiting{client: w.client}
}

func (w *waiting) log() *slog.Logger {
	if log := w.client.replicas.settings.log; log != nil {
		return log
	}
	return slog.Default()
}

func (w *waiting) describe() string {
	server := "the server at " + w.client.uri
	switch fault.Kind(w.cause.Reason) {
	case fault.Outage:
		return "the store behind " + server
	case fault.DiskFull:
		return "room on the disk of " + server
	}
	return server
}

func (w *waiting) giveUp() error {
	if isBusy(w.cause) {
		return w.cause
	} else if w.cause.isOutage() {
		f := w.cause.Failure()
		f.Text = fault.Textf("gave up after waiting %s for %s: %s", w.limit(), w.describe(), f.Text)
		return newError(w.cause.Code, f)
	}
	who := w.describe()
	if w.client.replicas.count() > 1 {
		who += ", like every replica of it,"
	}
	what := fmt.Sprintf("%s does not answer, and was tried for %s (%v)", who, w.limit(), w.cause)
	if w.cause.Reason != "" {
		return localError(fault.Stopped.Errorf("%s; see its log", what))
	}
	return localError(w.server.address.Explain(what, w.cause))
}
