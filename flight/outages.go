package flight

import (
	"context"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/flightsrv/flightsrv/internal/fault"
	"github.com/flightsrv/flightsrv/internal/outage"
	"github.com/flightsrv/flightsrv/protocol"
)

const watchOutagesEvery, remindEvery = 250 * time.Millisecond, time.Minute

// outages lists what the server is waiting for.
func (s *service) outages() []outage.Outage {
	return slices.Concat(s.Cache.Schemes().Outages(), s.loader.DiskOutages())
}

// patienceFor returns how a call waits in an outage, or nil if its client does the waiting.
//
// A stock client would lose a stream that broke off, so that always waits. Its other calls fail if there is a replica
// to turn to, or if the server has never sent a batch, since the cause may then be a wrong setting.
func (s *service) patienceFor(ctx context.Context, c *call) *outage.Patience {
	if header(ctx, protocol.NoWaitHeader) == "true" {
		return nil
	}
	isUpload := c.method == "DoPut" || c.method == "DoExchange"
	return &outage.Patience{Limit: *s.OutageWait, Stop: s.draining.Done(), Applies: func() bool {
		return isUpload || c.hasSentBatch.Load() || (len(s.Replicas) < 2 && s.hasSentBatch.Load())
	}}
}

// withJobPatience lets a job wait, and tells those who follow it.
func (s *service) withJobPatience(ctx context.Context, warn func(fault.Text)) context.Context {
	if s.private { // Python shows a job's warnings only at its end, but these lines of the log at once
		warn = func(text fault.Text) { s.Log.Warn(text.String(), "outage", true) }
	}
	return outage.WithPatience(ctx, &outage.Patience{Limit: *s.OutageWait, Stop: s.draining.Done(), Notify: warn})
}

// outageLog reports each outage when it begins, every minute while it lasts, and when it ends.
type outageLog struct {
	stop     func()
	lastSeen atomic.Pointer[time.Time] // of a store or its credentials
}

// sawStoreDownWithin reports whether a store has been down that recently, so that readers may not have renewed their holds yet.
func (l *outageLog) sawStoreDownWithin(d time.Duration) bool {
	seen := l.lastSeen.Load()
	return seen != nil && time.Since(*seen) < d
}

func (s *service) startOutageLog() *outageLog {
	ctx, cancel := context.WithCancel(context.Background())
	var watching sync.WaitGroup
	l := &outageLog{stop: func() {
		cancel()
		watching.Wait()
	}}
	watching.Go(func() {
		type entry struct{ since, logged time.Time }
		known := make(map[string]entry)
		for ticks := time.Tick(watchOutagesEvery); ; {
			select {
			case <-ticks:
			case <-ctx.Done():
				return
			}
			now, ended := time.Now(), maps.Clone(known)
			for _, o := range s.outages() {
				if delete(ended, o.Awaited); o.Kind != outage.Disk {
					l.lastSeen.Store(&now)
				}
				if now.Sub(known[o.Awaited].logged) >= remindEvery {
					known[o.Awaited] = entry{o.Since, now}
					s.activityLog().Warn("waiting for "+o.Awaited, "outage", o.Kind, "seconds", int(now.Sub(o.Since).Seconds()), "error", o.Err)
				}
			}
			for awaited, e := range ended {
				delete(known, awaited)
				s.activityLog().Warn("no longer waiting for "+awaited, "outage", "over", "seconds", int(now.Sub(e.since).Seconds()))
			}
		}
	})
	return l
}
