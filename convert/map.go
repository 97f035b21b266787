package convert

import (
	"context"
	"encoding/json"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/flightsrv/flightsrv/cache"
	"github.com/flightsrv/flightsrv/internal/fault"
	"github.com/flightsrv/flightsrv/internal/part"
	"github.com/flightsrv/flightsrv/internal/ui/suggest"
	"github.com/flightsrv/flightsrv/protocol"
	"github.com/flightsrv/flightsrv/schema"
)

// Selection is some of a dataset's rows, in stored order.
type Selection interface {
	At(i int64) int64           // the i-th of them
	CountBelow(row int64) int64 // how many come before a row
}

// MapHooks connect a map, or a source of pieces, to the server that it runs in.
type MapHooks struct {
	// Choose returns the rows of the input that pass the map's filter and split.
	Choose func(input cache.ID) (Selection, error)
	// Wait gets the pieces that are not done. Those that are stay in the cache until it returns.
	Wait func(protocol.MapState) error
	// Refusal, if not nil, says why the caller may not change the cache. It can still find a finished map.
	Refusal error
}

// mapping is one call of Map.
type mapping struct {
	protocol.Map
	*Converter
	draft   *cache.Draft
	dataset *cache.Dataset
	input   cache.Manifest // the dataset's, loaded only if the map has to be cut
	chosen  Selection
}

// Map finds the dataset that a function makes of another, or publishes it if all its pieces are done.
// Otherwise it calls hooks.Wait, and returns an empty state. Clients run the function, and give
// its output to [Converter.Piece].
func (c *Converter) Map(ctx context.Context, request protocol.Map, hooks MapHooks) (state protocol.MapState, _ error) {
	arrival := c.names.next()
	m := &mapping{Map: request, Converter: c, draft: c.cache.NewDraft(ctx)}
	defer m.draft.Discard()
	release, err := m.openInput(ctx)
	if err != nil {
		return state, err
	}
	defer release()

	var made outcome
	if made.Dataset, err = m.draft.Lookup(ctx, m.key(nil)); err != nil {
		return state, err
	}
	if made.cached = made.Dataset != nil; !made.cached || m.ListPieces {
		if m.chosen, err = hooks.Choose(m.dataset.ID); err != nil {
			return state, err
		}
		if m.input, err = c.cache.LoadManifest(ctx, m.dataset); err != nil {
			return state, err
		}
	}
	if !made.cached {
		if made, err = m.run(ctx, hooks); made.Dataset == nil || err != nil {
			return state, err
		}
	}
	// The input is used last, so without a grace period a full cache would evict the result before it is read.
	startGrace, err := c.cache.Hold(ctx, made.ID)
	if err != nil {
		return state, err
	}
	defer startGrace()
	if m.ListPieces {
		state.Pieces = m.cut()
	}
	if hooks.Refusal != nil {
		state.Dataset, err = c.describeFound(ctx, made, m.Name, hooks.Refusal)
		return state, err
	}
	// The function may well have changed the columns' types, so the name always moves.
	description, err := c.applyNaming(ctx, arrival, made, cache.Naming{Name: m.Name}, Options{Force: true})
	state.Dataset = &description
	return state, err
}

// describeFound describes a cached dataset to a caller who may not write. It returns refusal if the name would have to move.
func (c *Converter) describeFound(ctx context.Context, found outcome, name string, refusal error) (*protocol.Description, error) {
	if id, _ := c.cache.Resolve(ctx, name); name != "" && id != found.ID {
		return nil, refusal
	}
	description, err := c.cache.Describe(ctx, found.Dataset, name)
	description.Cached = true
	return &description, err
}

// openInput checks the request, and holds its input until release.
func (m *mapping) openInput(ctx context.Context) (release func() bool, _ error) {
	if m.Function.Digest == "" || m.BatchSize < 1 || (len(m.Columns) == 0 && !m.RowIndex) {
		return nil, fault.Invalid.Errorf(`a map needs a "function" with a "digest", some "columns", and a "batch_size" of 1 or more`)
	} else if err := (Options{Name: m.Name}).Check(); err != nil {
		return nil, err
	}
	id, err := m.cache.Resolve(ctx, m.Dataset)
	if err != nil {
		return nil, err
	}
	if m.dataset, err = m.cache.Load(ctx, id); err != nil {
		return nil, err
	}
	known := schema.Names(m.dataset.Fields)
	for option, names := range map[string][]string{"columns": m.Columns, "remove": m.Remove} {
		if unknown := without(names, known); len(unknown) > 0 {
			return nil, fault.Invalid.Errorf("there is no column %.200q for %s; %s", unknown[0], fault.Option(option), suggest.Among(unknown[0], "columns", known))
		}
	}
	return m.cache.Hold(ctx, id)
}

func (m *mapping) compression() part.Compression { return m.input.Groups[0].Parts[0].Compression }

// key counts the skipped rows. So a map that has any looks at its pieces each time, and notices if they were retried.
func (m *mapping) key(skipped []protocol.SkippedRow) cache.Key {
	rows := make([]int64, len(skipped))
	for i, s := range skipped {
		rows[i] = s.Row
	}
	recipe := m.Mapping
	recipe.Function = protocol.Function{Digest: recipe.Function.Digest}
	recipe.Remove = slices.Compact(slices.Sorted(slices.Values(recipe.Remove)))
	return keyOf("map", m.dataset.ID, recipe, rows)
}

// keyOf returns the cache key of some values, none of which may fail to encode.
func keyOf(values ...any) cache.Key {
	data, _ := json.Marshal(append(values, version))
	return cache.NewKey(data)
}

// run returns no dataset if any piece is missing.
func (m *mapping) run(ctx context.Context, hooks MapHooks) (none outcome, _ error) {
	release, err := m.cache.HoldPieces(ctx, ownerOf(m.Function.Digest))
	if err != nil {
		return none, err
	}
	defer release()
	pieces, missing, err := m.loadPieces(ctx, m.cut())
	if err != nil {
		return none, err
	}
	key := m.key(skippedRows(pieces))
	if missing == nil {
		if found, err := m.draft.Lookup(ctx, key); found != nil || err != nil {
			return outcome{Dataset: found, cached: true}, err
		}
	}
	if hooks.Refusal != nil {
		return none, hooks.Refusal
	} else if missing != nil {
		earlier, err := m.cache.ClosestMap(ctx, m.resemblance)
		if err != nil {
			return none, err
		}
		return none, hooks.Wait(protocol.MapState{Pieces: missing, Earlier: earlier, Compression: string(m.compression())})
	}
	return m.publishOnce(ctx, m.draft, key, func() (outcome, error) { return m.publish(ctx, pieces) })
}

// publishOnce lets only one of the callers with a key publish, since that may have to copy columns.
func (c *Converter) publishOnce(ctx context.Context, draft *cache.Draft, key cache.Key, publish func() (outcome, error)) (none outcome, _ error) {
	unclaim, err := c.waitForClaim(ctx, key)
	if err != nil {
		return none, err
	}
	defer unclaim()
	if found, err := draft.Lookup(ctx, key); found != nil || err != nil {
		return outcome{Dataset: found}, err
	}
	made, err := publish()
	c.cache.ReportDamage(ctx, err)
	return made, err
}

// resemblance says how likely an earlier map is to be this call before an edit, or before its input changed.
func (m *mapping) resemblance(earlier *protocol.Mapped) int {
	sameName := earlier.Function.Name == m.Function.Name
	switch {
	case sameName && earlier.Input == string(m.dataset.ID):
		return 3
	case earlier.Function.Digest == m.Function.Digest:
		return 2
	case sameName && m.Function.Name != "<lambda>":
		return 1
	}
	return 0
}

func (c *Converter) waitForClaim(ctx context.Context, key cache.Key) (release func(), _ error) {
	for pause := 10 * time.Millisecond; ; pause = min(2*pause, time.Second/2) {
		if release, err := c.cache.TryClaim(ctx, key); release != nil || err != nil {
			return release, err
		}
		select {
		case <-time.After(pause + rand.N(pause)):
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
}

// publish makes the dataset of the input's columns that are kept, and of the pieces.
func (m *mapping) publish(ctx context.Context, pieces []piece) (made outcome, _ error) {
	added, kept, err := m.outputColumns(pieces)
	if err != nil {
		return made, err
	}
	skipped := skippedRows(pieces)
	if last := pieces[len(pieces)-1]; len(skipped) > 0 && int64(len(skipped)) == last.First+last.Rows {
		return made, fault.Invalid.Errorf("the function failed on every row, and on the first with %s; correct it", skipped[0].Error)
	}
	groups, shared, err := m.keptGroups(ctx, kept, skipped)
	if err != nil {
		return made, err
	}
	if len(added) > 0 {
		group, err := m.join(ctx, pieces)
		if err != nil {
			return made, err
		}
		groups = append(groups, group)
	}
	if err := m.draft.Share(ctx, shared); err != nil {
		return made, err
	}

	// A column that is replaced keeps its place.
	inputs := schema.Names(m.input.Fields)
	manifest := cache.NewManifest(slices.Concat(among(inputs, slices.Concat(kept, added)), without(added, inputs)), groups...)
	manifest.Skipped = int64(len(skipped))
	if made.Dataset, _, err = m.draft.PublishManifest(ctx, manifest, m.origin(ctx, skipped)); err == nil {
		made.Dataset, err = m.draft.SaveKey(ctx, m.key(skipped), made.Dataset)
	}
	return made, err
}

// outputColumns returns the columns that the pieces hold, and those that stay as they are in the input.
func (m *mapping) outputColumns(pieces []piece) (added, kept []string, _ error) {
	first := pieces[max(0, slices.IndexFunc(pieces, func(p piece) bool { return p.Report.Returned != nil }))]
	returned := first.Report.Returned
	added = first.stored()
	kept = without(without(schema.Names(m.input.Fields), m.Remove), added)
	if m.RemoveAll {
		kept = among(kept, returned)
	}
	if len(added)+len(kept) == 0 {
		return nil, nil, fault.Invalid.Errorf("the function returns no column, and %s drops all the others; keep one", fault.Option("remove"))
	}
	for _, p := range pieces {
		if differ := slices.Concat(without(returned, p.Report.Returned), without(p.Report.Returned, returned)); p.Report.Returned != nil && differ != nil {
			return nil, nil, fault.Invalid.Errorf("the function returns the column %q for only one of %s and %s; return the same columns for every batch, with None where a row has no value",
				differ[0], first, p)
		}
		if len(kept) > 0 && returned != nil && !p.isAligned() {
			return nil, nil, fault.Invalid.Errorf("for %s, the function returns more or fewer rows than it gets, so they do not line up with the column %q; drop the input's columns with %s",
				p, kept[0], fault.Option("remove", "all"))
		}
	}
	return added, kept, nil
}

func (m *mapping) origin(ctx context.Context, skipped []protocol.SkippedRow) protocol.Origin {
	input, _ := m.cache.Inspect(ctx, string(m.dataset.ID)) // no row depends on it
	if o := input.Origin; o != nil && o.Map != nil {
		o.Map.Skipped, o.Map.Function.Parts = nil, nil // or a chain of maps would pile them up
	}
	o := Options{Compression: string(m.compression())}.origin()
	o.Map = &protocol.Mapped{Input: string(m.dataset.ID), InputName: input.Name, From: input.Origin, Mapping: m.Mapping, Skipped: skipped[:min(len(skipped), maxListed)]}
	return o
}

// without returns the names that are not among others, or nil.
func without(names, others []string) (rest []string) {
	set := setOf(others)
	for _, name := range names {
		if !set(name) {
			rest = append(rest, name)
		}
	}
	return rest
}

// among returns the names that are among others too, or nil.
func among(names, others []string) []string { return without(names, without(names, others)) }

// setOf returns a test that is quick even for a table of thousands of columns.
func setOf(names []string) func(string) bool {
	set := make(map[string]bool, len(names))
	for _, name := range names {
		set[name] = true
	}
	return func(name string) bool { return set[name] }
}
