// Package shapeinfer folds rows into shapes, and names the row that breaks a declared one.
//
// Every row counts. [NewRules] takes a source's fields, [Rules.Fold] adds rows to a [Summary], and
// [Rules.Fields] gives the shapes. Summaries merge in any order, so a source may be folded in pieces.
//
// Fold takes rows in flightsrv's internal form. Other programs get shapes through package convert,
// in the description of a dataset.
package shapeinfer

import (
	"math"

	"github.com/flightsrv/flightsrv/internal/column/vector"
	"github.com/flightsrv/flightsrv/schema"
)

// Summary is what some rows have shown of each field. The zero Summary has seen no rows.
type Summary struct{ fields map[string]seen }

type seen struct {
	dims       []extent
	nulls      int64 // values that are null as a whole
	innerNulls int64 // null lists and elements inside arrays
	jagged     bool  // an array whose lists on one dimension differ in length
}

func (o seen) dim(d int) extent {
	if d < len(o.dims) {
		return o.dims[d]
	}
	return extent{}
}

// Fold adds rows to s, and returns them in their declared shapes.
func (r *Rules) Fold(s *Summary, columns []*vector.Vector) ([]*vector.Vector, error) {
	return vector.Rewrite(r.fields, columns, func(path schema.Path, f *schema.Field, v *vector.Vector) (_ *vector.Vector, err error) {
		rank := len(f.Shape)
		if declared, ok := r.declared[path.Key()]; ok {
			if v, err = conform(v, rank, declared); err != nil {
				return nil, err
			}
			rank = len(declared)
		}
		s.add(path.Key(), observe(v, rank))
		return v, nil
	})
}

func observe(v *vector.Vector, rank int) seen {
	o := seen{dims: make([]extent, rank), nulls: int64(v.Nulls)}
	innerVaries := false
	for d := range rank {
		level := v.Elements(d)
		o.dims[d] = extentOf(&level.Lengths)
		innerVaries = innerVaries || (d > 0 && !level.Lengths.Uniform())
		o.innerNulls += int64(level.Children[0].Nulls)
	}
	if innerVaries {
		for a := range v.Arrays(rank) {
			if o.jagged = !a.Shape.Static(); o.jagged {
				break
			}
		}
	}
	return o
}

// Merge adds the rows that other has seen.
func (s *Summary) Merge(other *Summary) {
	for key, o := range other.fields {
		s.add(key, o)
	}
}

func (s *Summary) add(key string, o seen) {
	// A wide table has a summary for each of its pieces, so a plain column takes no room in one.
	if len(o.dims) == 0 && o.nulls == 0 {
		return
	} else if s.fields == nil {
		s.fields = make(map[string]seen)
	}
	before := s.fields[key]
	dims := make([]extent, max(len(o.dims), len(before.dims)))
	for d := range dims {
		dims[d] = o.dim(d).merge(before.dim(d))
	}
	o.dims = dims
	o.nulls += before.nulls
	o.innerNulls += before.innerNulls
	o.jagged = o.jagged || before.jagged
	s.fields[key] = o
}

// Fields returns the fields as the rows in s have shown them to be.
//
// More rows can only move a field's Storage from Bytes towards Lists, so a writer may begin
// with the fields of an empty Summary, and start again if they change.
func (r *Rules) Fields(s *Summary) []schema.Field {
	fields := schema.Clone(r.fields)
	r.resolve(s, nil, fields, place{})
	return fields
}

// place is what a field inherits from those around it.
type place struct{ inMap, underNulls bool }

func (r *Rules) resolve(s *Summary, parent schema.Path, fields []schema.Field, at place) {
	for i := range fields {
		f, path := &fields[i], parent.Child(fields[i].Name)
		o := s.fields[path.Key()]
		if declared, ok := r.declared[path.Key()]; ok {
			f.Shape = declared
		} else {
			f.Shape = o.shape(f.Shape, at.inMap)
		}
		if !f.Shape.Static() {
			f.MaxShape = make(schema.Shape, len(f.Shape))
			for d, n := range f.Shape {
				f.MaxShape[d] = max(n, o.dim(d).most)
				if n == schema.Dynamic && o.dim(d).shown {
					f.Lengths = append(f.Lengths, o.dim(d).histogram(d))
				}
			}
		}
		f.Nulls, f.InnerNulls, f.Nullable = o.nulls, o.innerNulls, f.Nullable || o.nulls > 0
		f.Storage = o.storage(*f)

		inside := place{at.inMap || f.DType == schema.Map, at.underNulls || o.nulls > 0 || o.innerNulls > 0}
		f.Tensor = len(f.Shape) > 0 && f.Shape.Static() && schema.Size(f.Shape) <= math.MaxInt32 &&
			f.DType.IsNumber() && inside == place{}
		r.resolve(s, path, f.Fields, inside)
	}
}

// shape settles each dimension, given those that the source's type fixes.
// A map keeps its own type, so inside one the rows fix nothing.
func (o seen) shape(fixed schema.Shape, inMap bool) schema.Shape {
	shape := make(schema.Shape, len(fixed))
	for d := range shape {
		switch e := o.dim(d); {
		case !e.shown, e.least == fixed[d] && e.most == fixed[d]:
			shape[d] = fixed[d]
		case e.least == e.most && e.most > 0 && !inMap:
			shape[d] = e.most
		default:
			shape[d] = schema.Dynamic
		}
	}
	return shape
}

// storage returns the smallest form that loses nothing of the rows.
func (o seen) storage(f schema.Field) schema.Storage {
	if len(f.Shape) == 0 || !f.DType.IsInteger() || f.DType.Width() > 2 || o.innerNulls > 0 || o.jagged {
		return schema.Lists
	}
	for d := 1; d < len(f.Shape); d++ {
		if e := o.dim(d); e.shown && (e.least != e.most || e.most == 0) {
			return schema.ShapedBytes
		}
	}
	return schema.Bytes
}
