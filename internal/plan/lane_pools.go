package plan

import (
	"context"
	"fmt"
	"sync"

	"github.com/flightsrv/flightsrv/internal/plan/order"
)

// lanePools keeps the pool that each lane of a stream is reading. Its tile stays only while the memo has room.
type lanePools struct {
	memo     *memo
	planning *holder // the plan's own, until it is built

	mu   sync.Mutex
	held map[laneOf]*holder // nil once the plan has ended
}

type laneOf struct {
	source *Source
	lane   int64
}

func newLanePools(m *memo) *lanePools { return &lanePools{memo: m, held: make(map[laneOf]*holder)} }

// whilePlanning is h.run. A tile that build loads counts as a step of it, and so does not queue for the turn that h may have.
func (l *lanePools) whilePlanning(ctx context.Context, h *holder, build func() error) error {
	l.planning = h
	defer func() { l.planning = nil }()
	return h.run(ctx, build)
}

func (l *lanePools) load(ctx context.Context, lane laneOf, key string, choose func(*order.Tile) order.PoolID, read func(reserver) (*order.Tile, error)) (pool *order.Pool, err error) {
	if h := l.planning; h != nil {
		defer h.checkpoint()()
		return loadPool(ctx, h, key, choose, read)
	}
	l.keep(lane, nil)
	h := l.memo.newHolder()
	defer l.keep(lane, h)
	err = h.run(ctx, func() error {
		pool, err = loadPool(ctx, h, key, choose, read)
		return err
	})
	return pool, err
}

func loadPool(ctx context.Context, h *holder, key string, choose func(*order.Tile) order.PoolID, read func(reserver) (*order.Tile, error)) (*order.Pool, error) {
	tile, err := getOrCompute(ctx, h, key, read)
	if err != nil {
		return nil, err
	}
	defer h.releaseKey(key)
	id := choose(tile)
	return getOrCompute(ctx, h, fmt.Sprint(key, " pool ", id), func(reserve reserver) (*order.Pool, error) { return tile.Arrange(ctx, id, reserve) })
}

// keep replaces a lane's holder.
func (l *lanePools) keep(lane laneOf, h *holder) {
	l.mu.Lock()
	if l.held != nil && lane.lane != order.NoLane {
		l.held[lane], h = h, l.held[lane]
	}
	l.mu.Unlock()
	if h != nil {
		h.release()
	}
}

func (l *lanePools) release() {
	l.mu.Lock()
	held := l.held
	l.held = nil
	l.mu.Unlock()
	for _, h := range held {
		if h != nil {
			h.release()
		}
	}
}
