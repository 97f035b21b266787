// Package shapeinfer infers the shapes of columns from all their rows, and checks declared shapes.
//
// [NewRules] takes a source's fields, [Rules.Fold] adds rows to a [Summary], and [Rules.Fields]
// returns the shapes. Summaries merge in any order, so a source may be read in pieces.
//
// Fold takes an internal type. Other programs get shapes from the description that package convert returns.
package shapeinfer

import (
	"encoding/json"
	"errors"
	"math"
	"slices"

	"github.com/flightsrv/flightsrv/internal/column/vector"
	"github.com/flightsrv/flightsrv/schema"
)

// Summary holds statistics of the rows seen so far. The zero Summary has seen no rows.
type Summary struct{ fields map[string]fieldStats } // by Path.Key

// fieldStats is stored in the cache as JSON.
type fieldStats struct {
	Dims       []schema.Histogram `json:"dims,omitempty"`       // ends at the first dimension that has no lists
	Nulls      int64              `json:"nulls,omitzero"`       // values that are null as a whole
	InnerNulls int64              `json:"inner_nulls,omitzero"` // null lists and elements inside arrays
	Jagged     bool               `json:"jagged,omitzero"`      // some array is not rectangular
}

// MarshalJSON lets a summary be stored, and merged by another process or a later release.
func (s Summary) MarshalJSON() ([]byte, error) {
	if s.fields == nil {
		return []byte("{}"), nil
	}
	return json.Marshal(s.fields)
}

// UnmarshalJSON reads and checks what MarshalJSON wrote.
func (s *Summary) UnmarshalJSON(data []byte) error {
	s.fields = nil
	err := json.Unmarshal(data, &s.fields)
	for _, stats := range s.fields {
		for d, h := range stats.Dims {
			if !isValid(d, h) {
				return errors.New("a summary's histogram does not fit its range")
			}
		}
	}
	return err
}

// Fold adds rows to s, and returns them in their declared shapes.
func (r *Rules) Fold(s *Summary, columns []*vector.Vector) ([]*vector.Vector, error) {
	return vector.Rewrite(r.fields, columns, func(path schema.Path, f *schema.Field, v *vector.Vector) (_ *vector.Vector, err error) {
		rank := len(f.Shape)
		if declared, ok := r.declared[path.Key()]; ok {
			if v, err = applyShape(v, rank, declared); err != nil {
				return nil, err
			}
			rank = len(declared)
		}
		if rank > 0 || v.Nulls > 0 { // leaving out plain columns keeps a wide table's summaries small
			s.add(path.Key(), statsOf(v, rank))
		}
		return v, nil
	})
}

func statsOf(v *vector.Vector, rank int) fieldStats {
	stats := fieldStats{Nulls: int64(v.Nulls)}
	innerVaries := false
	for d := range rank {
		level := v.Elements(d)
		if level.Lengths.N > 0 {
			stats.Dims = append(stats.Dims, histogramOf(d, &level.Lengths))
		}
		innerVaries = innerVaries || (d > 0 && !level.Lengths.Uniform())
		stats.InnerNulls += int64(level.Children[0].Nulls)
	}
	if innerVaries {
		for a := range v.Arrays(rank) {
			if stats.Jagged = !a.Shape.Static(); stats.Jagged {
				break
			}
		}
	}
	return stats
}

// Merge adds the rows that other has seen.
func (s *Summary) Merge(other *Summary) {
	for key, stats := range other.fields {
		s.add(key, stats)
	}
}

func (s *Summary) add(key string, a fieldStats) {
	if s.fields == nil {
		s.fields = make(map[string]fieldStats)
	}
	b := s.fields[key]
	if len(a.Dims) < len(b.Dims) {
		a, b = b, a
	}
	dims := slices.Clone(a.Dims)
	for d, h := range b.Dims {
		dims[d] = mergeHistograms(dims[d], h)
	}
	s.fields[key] = fieldStats{dims, a.Nulls + b.Nulls, a.InnerNulls + b.InnerNulls, a.Jagged || b.Jagged}
}

// Fields returns the fields, with the shapes, nulls and storage that the rows in s imply.
//
// More rows can only move a field's Storage from Bytes towards Lists. So a writer may begin
// with the fields of an empty Summary, and restart if they change.
func (r *Rules) Fields(s *Summary) []schema.Field {
	fields := schema.Clone(r.fields)
	r.resolve(s, nil, fields, enclosing{})
	return fields
}

// enclosing says whether any of the fields around a field is a map, or has nulls.
type enclosing struct{ isMap, hasNulls bool }

func (r *Rules) resolve(s *Summary, parent schema.Path, fields []schema.Field, outer enclosing) {
	for i := range fields {
		f, path := &fields[i], parent.Child(fields[i].Name)
		stats := s.fields[path.Key()]
		if declared, ok := r.declared[path.Key()]; ok {
			f.Shape = declared
		} else {
			f.Shape = stats.shape(f.Shape, outer.isMap)
		}
		if !f.Shape.Static() {
			f.MaxShape = make(schema.Shape, len(f.Shape))
			for d, n := range f.Shape {
				if f.MaxShape[d] = max(n, 0); n == schema.Dynamic && d < len(stats.Dims) {
					f.MaxShape[d], f.Lengths = stats.Dims[d].Max, append(f.Lengths, stats.Dims[d])
				}
			}
		}
		f.Nulls, f.InnerNulls, f.Nullable = stats.Nulls, stats.InnerNulls, f.Nullable || stats.Nulls > 0
		f.Storage = stats.storage(*f)

		inner := enclosing{outer.isMap || f.DType == schema.Map, outer.hasNulls || stats.Nulls > 0 || stats.InnerNulls > 0}
		f.Tensor = len(f.Shape) > 0 && f.Shape.Static() && schema.Size(f.Shape) <= math.MaxInt32 &&
			f.DType.IsNumber() && inner == enclosing{}
		r.resolve(s, path, f.Fields, inner)
	}
}

// shape infers each dimension, starting from those that the source's type fixes.
// A map keeps its source type, so no dimension inside one becomes static.
func (s fieldStats) shape(fixed schema.Shape, inMap bool) schema.Shape {
	shape := append(schema.Shape{}, fixed...)
	for d, h := range s.Dims[:min(len(s.Dims), len(shape))] {
		if h.Min == h.Max && (h.Max == fixed[d] || (h.Max > 0 && !inMap)) {
			shape[d] = h.Max
		} else {
			shape[d] = schema.Dynamic
		}
	}
	return shape
}

// storage returns the most compact Storage that can hold the rows.
func (s fieldStats) storage(f schema.Field) schema.Storage {
	if len(f.Shape) == 0 || !f.DType.IsInteger() || f.DType.Width() > 2 || s.InnerNulls > 0 || s.Jagged {
		return schema.Lists
	}
	if slices.ContainsFunc(s.Dims, func(h schema.Histogram) bool { return h.Dim > 0 && (h.Min != h.Max || h.Max == 0) }) {
		return schema.ShapedBytes
	}
	return schema.Bytes
}
