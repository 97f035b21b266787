package convert

import (
	"context"
	"encoding/json"
	"slices"

	"github.com/flightsrv/flightsrv/cache"
	"github.com/flightsrv/flightsrv/convert/internal/cells"
	"github.com/flightsrv/flightsrv/convert/internal/format"
	"github.com/flightsrv/flightsrv/schema"
	"github.com/flightsrv/flightsrv/shapeinfer"
)

// unit is a source's unit, with the fields that it is read as. An upload has no input and no key, and is never reused.
type unit struct {
	format.Unit
	encodings map[string]cells.Encoding // by Path.Key
	input     *input
	key       cache.Key
	saved     *result // by an earlier conversion; it has no parts unless all are intact
}

// result is the parts and the summary of some converted rows. Its JSON is the notes of a cache.Unit.
type result struct {
	Summary   shapeinfer.Summary `json:"summary"`
	Storages  []schema.Storage   `json:"storages"`
	CellStats cellStats          `json:"sightings,omitzero"` // saved units have this key
	parts     []cache.Part
	reused    int // files
}

func (r *result) add(next result) {
	r.Summary.Merge(&next.Summary)
	r.parts, r.reused = append(r.parts, next.parts...), r.reused+next.reused
	for key, all := range next.CellStats {
		for _, seen := range all {
			r.CellStats.add(key, seen)
		}
	}
}

// findSaved gives each unit its key, and the result that is saved under it.
//
// A key covers all that a file's parts depend on, except for the storages, which depend on
// all the rows. So a dataset gets the same id whichever of its units are reused.
func (c *conversion) findSaved(ctx context.Context, in *input, o Options) error {
	keys, settled := make([]cache.Key, len(c.units)), types(c.read)
	for i := range c.units {
		u := &c.units[i]
		encodings, _ := json.Marshal(u.encodings) // nothing in it can fail to encode
		inputs := []string{"unit", u.Recipe, string(encodings), types(u.Fields), settled}
		for _, file := range u.Files {
			inputs = append(inputs, in.identity(file))
		}
		u.input, u.key = in, o.key(inputs...)
		keys[i] = u.key
	}
	saved, err := in.draft.Reuse(ctx, keys)
	for i, s := range saved {
		if r := (result{}); json.Unmarshal(s.Notes, &r) == nil {
			r.parts, r.reused = s.Parts, len(c.units[i].Files)
			r.CellStats.setPath(c.units[i].Path)
			c.units[i].saved = &r
		}
	}
	return err
}

// types stands for some fields in a key. It ignores Nullable, since every stored field is nullable.
func types(fields []schema.Field) string {
	fields = schema.Clone(fields)
	for _, f := range schema.All(fields) {
		f.Nullable = true
	}
	data, _ := json.Marshal(fields) // as in a manifest
	return string(cache.NewKey(data))
}

// reuse returns a result for each unit: the zero one if it has to be converted.
func (a *attempt) reuse() []result {
	results := make([]result, len(a.units))
	for i, u := range a.units {
		if u.saved == nil || len(u.saved.parts) == 0 || !slices.Equal(u.saved.Storages, a.storages) {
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
