package convert

import (
	"context"
	"sync"
	"sync/atomic"
)

// unitWriter is shared by the goroutines that write a unit's segments. The first opens the unit,
// and the last saves it.
type unitWriter struct {
	*attempt
	unit     unit
	segments []segmentWriter
	finished atomic.Int64

	opening sync.Once
	err     error
	held    []func() // each frees a file or a reader
}

func (w *unitWriter) open(ctx context.Context) error {
	locals := make([]string, len(w.unit.Files))
	for n, file := range w.unit.Files {
		local, release, err := w.unit.input.fetch(ctx, file)
		if err != nil {
			return err
		}
		locals[n], w.held = local, append(w.held, release)
	}
	segments, err := w.unit.Open(locals)
	for i := 0; err == nil && i < len(segments); i++ {
		w.segments[i] = segmentWriter{attempt: w.attempt, segment: segments[i], encodings: w.unit.encodings}
		if segments[i].Close != nil {
			w.held = append(w.held, segments[i].Close)
		}
	}
	return err
}

// release also drops the readers, which may hold a large footer.
func (w *unitWriter) release() {
	for _, free := range w.held {
		free()
	}
	w.held = nil
	for i := range w.segments {
		w.segments[i].segment.Read = nil
	}
}

func (w *unitWriter) result() (r result) {
	for _, s := range w.segments {
		r.add(s.result)
	}
	return r
}

func (c *Converter) writeSegment(ctx context.Context, w *unitWriter, i int) error {
	w.opening.Do(func() { w.err = w.open(ctx) })
	if w.err != nil {
		return w.err
	}
	if err := c.runWithinBudget(ctx, &w.segments[i]); err != nil || int(w.finished.Add(1)) < len(w.segments) {
		return err
	}
	w.release()
	rest := w.unit.Size // bytes that are in no segment, such as a header
	for _, s := range w.segments {
		rest -= s.segment.Size
	}
	w.meter.AddBytes(rest)
	return w.save(ctx, w.unit, w.result())
}

func (c *Converter) runWithinBudget(ctx context.Context, w *segmentWriter) error {
	if w.segment.Path == "" { // an upload has its own budget
		return w.run(ctx, 0)
	}
	share := min(segmentMemory+w.segment.Memory, c.budget)
	withStore := min(share+c.storeMemory, c.budget)
	if err := c.memory.Acquire(ctx, withStore); err != nil {
		return err
	}
	defer c.memory.Release(withStore)
	return w.run(ctx, share-segmentMemory)
}
