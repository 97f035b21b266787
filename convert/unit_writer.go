package convert

import (
	"context"
	"encoding/json"
	"sync"
	"sync/atomic"

	"github.com/flightsrv/flightsrv/cache"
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

func (w *unitWriter) result() result {
	r := result{Storages: w.storages}
	for _, s := range w.segments {
		r.add(s.result)
	}
	return r
}

func (w *unitWriter) writeSegment(ctx context.Context, i int) error {
	w.opening.Do(func() { w.err = w.open(ctx) })
	if w.err != nil {
		return w.err
	}
	if err := w.segments[i].run(ctx); err != nil || int(w.finished.Add(1)) < len(w.segments) {
		return err
	}
	w.release()
	rest := w.unit.Size // bytes that are in no segment, such as a header
	for _, s := range w.segments {
		rest -= s.segment.Size
	}
	w.meter.AddBytes(rest)
	return w.save(ctx)
}

// save stores the finished unit, so that later conversions can reuse it, even if this one crashes.
func (w *unitWriter) save(ctx context.Context) error {
	if w.unit.key == "" {
		return nil
	}
	for _, file := range w.unit.Files {
		if err := w.unit.input.confirm(ctx, file); err != nil {
			return err
		}
	}
	r := w.result()
	notes, err := json.Marshal(r)
	if err != nil {
		return err
	}
	return w.draft.SaveUnit(ctx, w.unit.key, cache.Unit{Parts: r.parts, Notes: notes})
}
