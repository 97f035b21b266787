package flight

import (
	"context"
	"sync"
	"time"

	"github.com/flightsrv/flightsrv/cache"
)

const sizeTimeout, maxSizeAge = 1500 * time.Millisecond, 10 * time.Minute

// cacheSize measures the cache for the status page and the metrics. Listing a large bucket is slow and
// costs money, so a result is reused for a hundred times as long as it took.
type cacheSize struct {
	cache *cache.Cache
	ctx   context.Context

	mu      sync.Mutex
	listed  chan struct{} // closed when the listing under way ends
	expires time.Time
	bytes   int64
	known   bool
}

// get returns the previous result if a new one takes longer than sizeTimeout.
func (s *cacheSize) get() (bytes int64, known bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.listed == nil && time.Now().After(s.expires) {
		s.listed = make(chan struct{})
		go s.list()
	}
	if listed := s.listed; listed != nil {
		s.mu.Unlock()
		select {
		case <-listed:
		case <-time.After(sizeTimeout):
		}
		s.mu.Lock()
	}
	return s.bytes, s.known
}

func (s *cacheSize) list() {
	began := time.Now()
	bytes, err := s.cache.Size(s.ctx)
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.bytes, s.known = bytes, err == nil; s.known {
		s.expires = time.Now().Add(min(100*time.Since(began), maxSizeAge))
	}
	close(s.listed)
	s.listed = nil
}
