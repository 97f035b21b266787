package convert

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/flightsrv/flightsrv/cache"
	"github.com/flightsrv/flightsrv/convert/internal/cells"
	"github.com/flightsrv/flightsrv/convert/internal/format"
	"github.com/flightsrv/flightsrv/internal/sys/parallel"
	"github.com/flightsrv/flightsrv/schema"
	"github.com/flightsrv/flightsrv/shapeinfer"
)

// unit is a source's unit, with the fields that it is read as. An upload has no input and no key, and is never reused.
type unit struct {
	*format.Unit
	encodings map[string]cells.Encoding // by Path.Key
	input     *input
	key       cache.Key
	saved     *result // from an earlier conversion; it lists no parts if any is damaged
}

func (u *unit) paths() (paths []string) {
	for _, i := range u.Files {
		paths = append(paths, u.input.Files[i].Path)
	}
	return paths
}

// findFile returns the path of the file with these bytes, given the first file of its row. If there is none, it returns first.
func (u *unit) findFile(data, first string) (path string, found bool) {
	digest := sha256.Sum256([]byte(data))
	from := max(slices.IndexFunc(u.Files, func(i int) bool { return u.input.Files[i].Path == first }), 0)
	for _, i := range slices.Concat(u.Files[from:], u.Files[:from]) { // a row's files follow its first, unless an earlier row has them too
		if u.input.hashed[i].Digest == digest {
			return u.input.Files[i].Path, true
		}
	}
	return first, false
}

// result is the parts and the summary of some converted rows. Its JSON is the notes of a cache.Unit.
type result struct {
	Summary   shapeinfer.Summary `json:"summary"`
	Storages  []schema.Storage   `json:"storages"`
	CellStats cellStats          `json:"sightings,omitzero"` // units that are already saved use this JSON key
	Skips     skips              `json:"skips,omitzero"`
	parts     []cache.Part
	reused    int // files
}

func (r *result) add(next result) {
	r.Summary.Merge(&next.Summary)
	r.Skips.add(next.Skips)
	r.parts, r.reused = append(r.parts, next.parts...), r.reused+next.reused
	for key, all := range next.CellStats {
		for _, seen := range all {
			r.CellStats.add(key, seen)
		}
	}
}

// setKeys gives each unit its key, and returns them.
//
// A key covers all that a file's parts depend on, except for the storages, which depend on
// all the rows. So a dataset gets the same id whichever of its units are reused.
func (c *conversion) setKeys(in *input, o Options) []cache.Key {
	keys, readTypes := make([]cache.Key, len(c.units)), hashFields(c.read)
	readSamples, types := hashFields(withoutClasses(c.read)), ""
	for i := range c.units {
		u := &c.units[i]
		if i == 0 || !isSameSlice(u.Fields, c.units[i-1].Fields) {
			if types = hashFields(u.Fields); u.HasSamples {
				types = hashFields(withoutClasses(u.Fields))
			}
		}
		encodings, _ := json.Marshal(u.encodings) // nothing in it can fail to encode
		inputs := []string{"unit", u.Recipe, string(encodings), types, readTypes}
		if u.HasSamples {
			inputs[4] = readSamples
		}
		for _, file := range u.Files {
			inputs = append(inputs, in.identity(file))
		}
		u.key = o.key(inputs...)
		keys[i] = u.key
	}
	return keys
}

// findSaved gives each unit its key, and the result that is saved under it.
func (c *conversion) findSaved(ctx context.Context, in *input, o Options) error {
	saved, err := in.draft.Reuse(ctx, c.setKeys(in, o))
	for i, s := range saved {
		if r := (result{}); json.Unmarshal(s.Notes, &r) == nil {
			r.parts, r.reused = s.Parts, len(c.units[i].Files)
			r.CellStats.setPath(c.units[i].Path)
			r.Skips.setPaths(c.units[i].paths())
			c.units[i].saved = &r
		}
	}
	return err
}

// hashFields returns a hash of some fields, for a key. It ignores Nullable, since every stored field is nullable.
func hashFields(fields []schema.Field) string {
	fields = schema.Clone(fields)
	for _, f := range schema.All(fields) {
		f.Nullable = true
	}
	data, _ := json.Marshal(fields) // as in a manifest
	return string(cache.NewKey(data))
}

// withoutClasses drops the names of classes, which no part holds. A new class then leaves the units of other samples as they are, if it leaves their labels.
func withoutClasses(fields []schema.Field) []schema.Field {
	fields = schema.Clone(fields)
	for _, f := range schema.All(fields) {
		f.Classes = nil
	}
	return fields
}

// reuse returns a result for each unit: the zero one if it has to be converted.
func (a *attempt) reuse() []result {
	results := make([]result, len(a.units))
	for i, u := range a.units {
		if u.saved == nil || len(u.saved.parts) == 0 || !slices.Equal(u.saved.Storages, a.storages) || !u.saved.Skips.agreesWith(a.media) {
			continue
		}
		results[i] = *u.saved
		a.meter.AddBytes(u.Size)
		for _, part := range u.saved.parts {
			a.meter.Add(part.Rows, 0)
		}
	}
	return results
}

// unitWriter is shared by the goroutines that write a unit's segments. The first opens the unit,
// and the last saves it.
type unitWriter struct {
	*attempt
	unit     unit
	segments []segmentWriter
	finished atomic.Int64

	opening  sync.Once
	err      error
	releases []func() // each frees a file or a reader
}

func (w *unitWriter) open(ctx context.Context) error {
	locals, err := w.fetch(ctx)
	if err != nil {
		return err
	}
	segments, err := w.unit.Open(locals)
	for i := 0; err == nil && i < len(segments); i++ {
		w.segments[i] = segmentWriter{attempt: w.attempt, segment: segments[i], unit: &w.unit}
		if segments[i].Close != nil {
			w.releases = append(w.releases, segments[i].Close)
		}
	}
	return err
}

// fetch returns the local paths of the unit's files.
func (w *unitWriter) fetch(ctx context.Context) (locals []string, _ error) {
	const atOnce = 4 // other units download theirs meanwhile
	var remote []int
	for n, file := range w.unit.Files {
		if locals = append(locals, w.unit.input.Files[file].Local()); locals[n] == "" {
			remote = append(remote, n)
		}
	}
	releases := make([]func(), len(remote))
	err := parallel.Limit(ctx, atOnce, len(remote), func(ctx context.Context, i int) (err error) {
		locals[remote[i]], releases[i], err = w.unit.input.fetch(ctx, w.unit.Files[remote[i]])
		return err
	})
	w.releases = append(w.releases, slices.DeleteFunc(releases, func(release func()) bool { return release == nil })...)
	return locals, err
}

// release also drops the readers, which may hold a large footer.
func (w *unitWriter) release() {
	for _, free := range w.releases {
		free()
	}
	w.releases = nil
	for i := range w.segments {
		w.segments[i].segment = format.Segment{Size: w.segments[i].segment.Size}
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
	return w.unit.save(ctx, w.draft, w.result())
}

// save stores the finished unit, so that later conversions can reuse it, even if this one crashes.
func (u *unit) save(ctx context.Context, draft *cache.Draft, r result) error {
	if u.key == "" {
		return nil
	}
	for _, file := range u.Files {
		if err := u.input.checkUnchanged(ctx, file); err != nil {
			return err
		}
	}
	r.Skips.Listed = slices.Clone(r.Skips.Listed)
	r.Skips.setFiles(u.paths())
	notes, err := json.Marshal(r)
	if err != nil {
		return err
	}
	return draft.SaveUnit(ctx, u.key, cache.Unit{Parts: r.parts, Notes: notes})
}
