package vector

import (
	"errors"
	"fmt"
	"slices"
	"sort"

	"github.com/flightsrv/flightsrv/internal/fault"
	"github.com/flightsrv/flightsrv/schema"
)

// RowError is an error in one value.
type RowError struct {
	Column schema.Path
	Row    int64
	Reason fault.Text
}

func (e *RowError) Error() string {
	return fmt.Sprintf("column %q, row %d: %s", e.Column, e.Row, e.Reason)
}

// Unwrap lets fault.TextOf find the options that Reason mentions.
func (e *RowError) Unwrap() error { return fault.Errorf("%s", e.Reason) }

// Errorf returns a RowError for a slot that is depth levels below v. Its row is the slot of v that contains it.
func (v *Vector) Errorf(depth, slot int, format string, args ...any) error {
	return &RowError{Row: int64(v.outerSlot(depth, slot)), Reason: fault.Textf(format, args...)}
}

func (v *Vector) outerSlot(depth, slot int) int {
	if depth == 0 {
		return slot
	}
	if v.Kind == Struct {
		return v.Slot(slot) // depth is 1: callers never look past a struct
	}
	slot = v.Children[0].outerSlot(depth-1, slot)
	return v.Slot(sort.Search(v.Lengths.N, func(i int) bool { return v.Lengths.Start(i+1) > slot }))
}

// A Rewriter returns a replacement for a field's vector. It does not change v.
type Rewriter func(path schema.Path, f *schema.Field, v *Vector) (*Vector, error)

// Rewrite applies fn to each column and to every field inside it, innermost first. The results share memory with
// columns. If fn returns a RowError, Rewrite sets its Column and translates its Row.
func Rewrite(fields []schema.Field, columns []*Vector, fn Rewriter) ([]*Vector, error) {
	return rewrite(nil, fields, columns, fn)
}

func rewrite(parent schema.Path, fields []schema.Field, vectors []*Vector, fn Rewriter) ([]*Vector, error) {
	vectors = slices.Clone(vectors)
	for i, v := range vectors {
		f, path := &fields[i], parent.Child(fields[i].Name)
		var err error
		if f.Fields != nil {
			depth := f.ListDepth()
			members := *v.Elements(depth)
			if members.Children, err = rewrite(path, f.Fields, members.Children, fn); err != nil {
				if e, ok := errors.AsType[*RowError](err); ok {
					e.Row = int64(v.outerSlot(depth+1, int(e.Row)))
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

// WithElements returns the outer rank levels of v's lists, with other elements in them.
func (v *Vector) WithElements(rank int, elements *Vector) *Vector {
	if rank == 0 {
		return elements
	}
	outer := *v
	outer.Children = []*Vector{v.Children[0].WithElements(rank-1, elements)}
	return &outer
}
