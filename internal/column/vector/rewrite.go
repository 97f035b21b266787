package vector

import (
	"errors"
	"fmt"
	"slices"
	"sort"

	"github.com/flightsrv/flightsrv/schema"
)

// RowError is a complaint about one value.
type RowError struct {
	Column schema.Path
	Row    int64
	Reason string
}

func (e *RowError) Error() string {
	return fmt.Sprintf("column %q, row %d: %s", e.Column, e.Row, e.Reason)
}

// Errorf complains of a slot of the vector that lies depth levels below v.
// The error's row is the slot of v that holds it.
func (v *Vector) Errorf(depth, slot int, format string, args ...any) error {
	return &RowError{Row: int64(v.owner(depth, slot)), Reason: fmt.Sprintf(format, args...)}
}

func (v *Vector) owner(depth, slot int) int {
	if depth == 0 {
		return slot
	}
	if v.Kind == Struct {
		return v.Slot(slot) // depth is 1: callers never look past a struct
	}
	slot = v.Children[0].owner(depth-1, slot)
	return v.Slot(sort.Search(v.Lengths.N, func(i int) bool { return v.Lengths.Start(i+1) > slot }))
}

// A Rewriter returns the vector that replaces a field's. It does not change v.
type Rewriter func(path schema.Path, f *schema.Field, v *Vector) (*Vector, error)

// Rewrite applies fn to each column and to every field inside it, innermost first. The results
// share memory with columns. A RowError from fn gets its column, and its row among the columns.
func Rewrite(fields []schema.Field, columns []*Vector, fn Rewriter) ([]*Vector, error) {
	return rewrite(nil, fields, columns, fn)
}

func rewrite(parent schema.Path, fields []schema.Field, vectors []*Vector, fn Rewriter) ([]*Vector, error) {
	vectors = slices.Clone(vectors)
	for i, v := range vectors {
		f, path := &fields[i], parent.Child(fields[i].Name)
		var err error
		if f.Fields != nil {
			depth := len(f.Shape)
			if f.DType == schema.Map {
				depth++
			}
			members := *v.Elements(depth)
			if members.Children, err = rewrite(path, f.Fields, members.Children, fn); err != nil {
				if e, ok := errors.AsType[*RowError](err); ok {
					e.Row = int64(v.owner(depth+1, int(e.Row)))
				}
				return nil, err
			}
			v = v.WithElements(depth, &members)
		}
		if vectors[i], err = fn(path, f, v); err != nil {
			if e, ok := errors.AsType[*RowError](err); ok {
				e.Column = path
			}
			return nil, err
		}
	}
	return vectors, nil
}

// WithElements returns a vector that has the first rank lists of v, around other elements.
func (v *Vector) WithElements(rank int, elements *Vector) *Vector {
	if rank == 0 {
		return elements
	}
	outer := *v
	outer.Children = []*Vector{v.Children[0].WithElements(rank-1, elements)}
	return &outer
}
