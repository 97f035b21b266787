package remote

import (
	"context"
	"errors"
	"net/http"
	"path"
	"sync"
	"time"

	"github.com/flightsrv/flightsrv/internal/outage"
	"github.com/flightsrv/flightsrv/internal/storage"
)

const (
	probeWait    = time.Second // how long a request waits for a probe, in a store that is down
	probeTimeout = searchTimeout
	// No store restarts this quickly, so a 404 that soon after a sound answer needs no check.
	quickestRestart = time.Second
	// A store that starts may deny its buckets or its keys. If it does that for longer, it is believed.
	longestStart = 30 * time.Second
	forgetAfter  = 10 * time.Minute // an outage that no request meets is then no longer listed
)

// errNotAnObject is for a page that a proxy sends with the status 200.
var errNotAnObject = Failure{Status: http.StatusBadGateway, Cause: "the answer has no version, so it is not the store's", Foreign: true}

// Monitor knows which buckets of one endpoint are down. The zero value is ready to use.
type Monitor struct{ buckets sync.Map }

// Outages lists the buckets that are down. It also probes them, so that an idle process sees the end of an outage.
func (m *Monitor) Outages() (all []outage.Outage) {
	for _, value := range m.buckets.Range {
		h := value.(*health)
		h.mu.Lock()
		if h.down != nil && time.Since(h.asked) < forgetAfter {
			all = append(all, *h.down)
			h.startProbe()
		}
		h.mu.Unlock()
	}
	return all
}

func (m *Monitor) of(b *Bucket) *health {
	h, found := m.buckets.Load(b.Name)
	if !found {
		root := *b
		root.Folder = ""
		h, _ = m.buckets.LoadOrStore(b.Name, &health{bucket: &root})
	}
	return h.(*health)
}

// health is a circuit breaker for one bucket. Once a request has failed all its attempts, others fail quickly until a
// probe succeeds, so that a client soon turns to another replica.
//
// A bucket that has never answered is not down: its address may be wrong, and waiting would not help.
type health struct {
	bucket *Bucket

	mu       sync.Mutex
	answered time.Time      // the latest sound answer
	asked    time.Time      // the latest request
	down     *outage.Outage // nil while it is up
	oddSince time.Time      // since when probes get the store's own denial
	probe    *probe         // nil unless one is running
	// The key of an object that is known to exist, which probes ask for. A cache's marker is never deleted.
	witness   string
	plain404s bool // the store's own 404 looks like a proxy's
}

type probe struct {
	began time.Time
	done  chan struct{}
}

// saw notes an object that has been read.
func (h *health) saw(key, version string) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if version != "" && !h.hasMarker() {
		h.witness = key
	}
}

// hasVersions reports whether the bucket is a cache's, and has given a version with its objects.
func (h *health) hasVersions() bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.hasMarker()
}

func (h *health) hasMarker() bool { return path.Base(h.witness) == storage.CacheMarker }

// admit returns the outage's error, unless the bucket is up or a probe finds that it is back.
func (h *health) admit(ctx context.Context) error {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.asked = time.Now(); h.down != nil {
		p := h.startProbe()
		h.await(ctx, p, time.Until(p.began.Add(probeWait)))
	}
	return h.failure()
}

// note takes the outcome of a request, before and after it was explained. It returns the error for the caller.
func (h *health) note(ctx context.Context, raw, explained error) error {
	h.mu.Lock()
	defer h.mu.Unlock()
	answer, _ := errors.AsType[Failure](raw)
	status := answer.Status
	switch {
	case raw == nil:
		h.answered = time.Now()
		return nil
	case h.answered.IsZero():
		return explained
	case isTransientError(raw):
		h.fail(raw, explained)
		return h.failure()
	case isRefusal(raw) && answer.AfterOutage && h.hasMarker():
		h.fail(raw, explained) // so that the probe's refusal is doubted too
	case isRefusal(raw), status == http.StatusPreconditionFailed, !h.hasMarker():
		return explained
	case status == http.StatusNotFound && h.down == nil && !answer.AfterOutage && time.Since(h.answered) < quickestRestart && (h.plain404s || !isForeign(raw)):
		return explained
	}
	// A store that is starting, or a proxy that has lost it, says that nothing exists. That must not pass for damage.
	h.probe = nil // one that began earlier says nothing about this answer
	if h.await(ctx, h.startProbe(), probeTimeout); ctx.Err() != nil {
		return ctx.Err()
	} else if h.down != nil {
		return h.failure()
	}
	h.plain404s = h.plain404s || (status == http.StatusNotFound && isForeign(raw))
	return explained
}

// The methods below are called with h.mu held.

func (h *health) failure() error {
	if h.down == nil {
		return nil
	}
	return outage.Temporary(h.down.Awaited, h.down.Err)
}

func (h *health) fail(raw, explained error) {
	now := outage.Outage{Kind: outage.Store, Awaited: "the store of " + h.bucket.location(""), Since: time.Now(), Err: explained}
	if service, ok := errors.AsType[CredentialsOutage](raw); ok {
		now.Kind, now.Awaited = outage.Credentials, "the "+service.Cloud+" credential service"
	}
	if h.down != nil {
		now.Since = h.down.Since
	}
	h.down = &now
}

// await releases the mutex while it waits.
func (h *health) await(ctx context.Context, p *probe, limit time.Duration) {
	h.mu.Unlock()
	defer h.mu.Lock()
	select {
	case <-p.done:
	case <-ctx.Done():
	case <-time.After(limit):
	}
}

// startProbe returns the running probe, unless that is overdue.
func (h *health) startProbe() *probe {
	if h.probe != nil && time.Since(h.probe.began) < probeWait {
		return h.probe
	}
	p, witness := &probe{time.Now(), make(chan struct{})}, h.witness
	ctx, cancel := context.WithTimeout(context.Background(), probeTimeout)
	if h.probe = p; h.down != nil {
		ctx = withOneAttempt(ctx)
	}
	go func() {
		defer cancel()
		err := h.bucket.sendProbe(ctx, witness)
		h.mu.Lock()
		defer h.mu.Unlock()
		if h.probe == p {
			h.probe = nil
		}
		if err == nil || !isTransientError(err) || h.answered.Before(p.began) { // a late timeout says nothing
			h.noteProbe(witness, err)
		}
		close(p.done)
	}()
	return p
}

func (h *health) noteProbe(witness string, err error) {
	_, isFromStore := errors.AsType[Failure](err)
	switch {
	case err == nil:
	case isTransientError(err):
		h.oddSince = time.Time{}
		h.fail(err, h.bucket.explain(h.bucket.location(""), err))
		return
	case witness == "", isRefusal(err) && (!isFromStore || h.down == nil || h.down.Kind == outage.Credentials): // requests will report it
	case !isRefusal(err) && isForeign(err) && !h.plain404s, h.isStarting():
		h.fail(err, Outage(h.bucket.location(""), "it does not give "+witness+", which it had, as if it were starting: "+err.Error()))
		return
	default:
		h.witness = ""
	}
	h.down, h.oddSince, h.answered = nil, time.Time{}, time.Now()
}

func (h *health) isStarting() bool {
	if h.oddSince.IsZero() {
		h.oddSince = time.Now()
	}
	return time.Since(h.oddSince) < longestStart
}

// sendProbe asks for the witness. Without one, any answer will do.
func (b *Bucket) sendProbe(ctx context.Context, witness string) error {
	key := witness
	if key == "" {
		key = storage.CacheMarker
	}
	return b.send(ctx, key, true, func(s Service, key string) error {
		entry, err := s.Head(ctx, key)
		if err == nil && entry.Version == "" && witness != "" {
			return errNotAnObject
		}
		return err
	})
}
