package stream

import (
	"cmp"
	"context"
	"errors"
	"iter"
	"runtime"
	"time"
	"unsafe"

	"github.com/flightsrv/flightsrv/internal/fault"
	"github.com/flightsrv/flightsrv/internal/part/gather"
	"github.com/flightsrv/flightsrv/internal/sys/mmap"
	"github.com/flightsrv/flightsrv/internal/sys/parallel"
)

const (
	minHaulColumns = 4
	maxHaulBytes   = 128 << 20
	haulGrowth     = 16 // each haul has so many times the steps of the last, so that a stream starts at once
	haulWorkers    = 8  // more would only wait for memory
)

// hauler keeps a stream's narrow columns in two hauls: one that batches are taken from, while the next is filled.
//
// It only adds speed. After any failure the stream goes on without it, and meets the cause for itself.
type hauler struct {
	loader        *Loader
	plan          *Plan
	source        *source
	rows          func(step, shard int64) iter.Seq[int64]
	mostSteps     int64
	current, next *haul
	cancel        context.CancelFunc // of the filling of next
	filled        chan error         // nil unless next is being filled
	failed        bool
	release       func()
}

// haul is a gather.Haul of some of a stream's batches, numbered from the first that it sends.
type haul struct {
	*gather.Haul
	memory     []byte
	first, end int64
	picks      []gather.Pick // whose blocks are numbered as in the dataset
	starts     []int         // of each batch among the picks, and then their end
}

// newHauler returns nil, which hauls nothing, if a haul would not pay, or there is no memory to spare.
func (l *Loader) newHauler(p *Plan) *hauler {
	source := p.sources[0]
	if p.Request.Mix != nil || source.copies != nil || !*p.Request.Shuffle {
		return nil
	}
	newHaul := func() *haul { return &haul{Haul: gather.NewHaul(source.Fields, p.form.Reads[0], source.layout)} }
	hr := &hauler{loader: l, plan: p, source: source, rows: p.epoch.Batches(), current: newHaul(), next: newHaul()}

	const bytesPerPick, bytesPerStep = int64(unsafe.Sizeof(gather.Pick{})), 8
	_, rows := p.epoch.MostRows()
	stepBytes := rows * int64(hr.next.RowBytes())
	charge := stepBytes + rows*bytesPerPick + bytesPerStep
	hr.mostSteps = min(min(maxHaulBytes, l.bodies.leftForHauls()/4)/charge, p.Steps()-1)
	if hr.next.Columns() < minHaulColumns || hr.mostSteps < haulGrowth {
		return nil
	}
	release, ok := l.bodies.spare(2 * hr.mostSteps * charge)
	if !ok {
		return nil
	}
	each, forPicks := hr.mostSteps*stepBytes, hr.mostSteps*rows*bytesPerPick
	memory, free, err := mmap.Anonymous(int(2 * (forPicks + each)))
	if err != nil {
		release()
		return nil
	}
	for i, h := range []*haul{hr.current, hr.next} {
		h.picks = unsafe.Slice((*gather.Pick)(unsafe.Pointer(&memory[int64(i)*forPicks])), hr.mostSteps*rows)
		h.memory = memory[2*forPicks+int64(i)*each:][:each]
	}
	hr.current.end, hr.release = 1, func() { free(); release() }
	return hr
}

// haulOf is asked for each batch in turn. It returns nil for the first, and after a failure.
func (hr *hauler) haulOf(ctx context.Context, batch int64) *haul {
	if hr == nil || hr.failed || batch == 0 {
		return nil
	} else if batch < hr.current.end {
		return hr.current
	}
	if hr.filled == nil {
		hr.fillNext(ctx)
	}
	if hr.wait() != nil {
		hr.failed = true
		return nil
	}
	hr.current, hr.next = hr.next, hr.current
	if hr.current.end < hr.plan.Steps() {
		hr.fillNext(ctx)
	}
	return hr.current
}

func (hr *hauler) fillNext(ctx context.Context) {
	last := hr.current
	hr.next.first, hr.next.end = last.end, min(last.end+min((last.end-last.first)*haulGrowth, hr.mostSteps), hr.plan.Steps())
	ctx, hr.cancel = context.WithCancel(ctx)
	hr.filled = make(chan error, 1)
	go func(h *haul, filled chan<- error) {
		filled <- fault.Recover(func() error { return hr.fill(ctx, h) })
	}(hr.next, hr.filled)
}

func (hr *hauler) wait() error {
	err := <-hr.filled
	hr.cancel()
	hr.filled = nil
	return err
}

func (hr *hauler) fill(ctx context.Context, h *haul) error {
	d, r := hr.source.dataset, &hr.plan.Request
	h.picks, h.starts = h.picks[:0], append(h.starts[:0], 0)
	for batch := h.first; batch < h.end && ctx.Err() == nil; batch++ {
		for row := range hr.rows(r.Batches.Start+batch*r.Batches.Stride, int64(r.Shard)) {
			h.picks = append(h.picks, d.pick(row))
		}
		h.starts = append(h.starts, len(h.picks))
	}
	h.Order(h.picks, len(d.blocks), h.memory)
	return parallel.Limit(ctx, min(runtime.GOMAXPROCS(0), haulWorkers), len(d.blocks), func(_ context.Context, block int) error {
		if !h.Needs(block) {
			return nil
		}
		return hr.fillBlock(h, block)
	})
}

func (hr *hauler) fillBlock(h *haul, block int) error {
	at := hr.source.places[block]
	p, err := hr.loader.openPart(hr.source.dataset, at.part, true)
	if err != nil {
		return err
	}
	defer p.release()
	p.expect(hr.source.isReadWhole)
	err = fault.Recover(func() error {
		chunks, err := p.Chunks(at.block)
		if err != nil {
			return err
		}
		return h.Fill(block, chunks)
	})
	if err = cmp.Or(err, p.CheckEnd()); p.changed(time.Now(), 0) {
		return errors.New("a part has changed")
	}
	return err
}

// batch returns the picks of one of the haul's batches, and where they begin among all.
func (h *haul) batch(batch int64) (picks []gather.Pick, first int) {
	starts := h.starts[batch-h.first:]
	return h.picks[starts[0]:starts[1]], starts[0]
}

func (hr *hauler) close() {
	if hr == nil {
		return
	}
	if hr.filled != nil {
		hr.cancel()
		_ = hr.wait()
	}
	hr.release()
}
