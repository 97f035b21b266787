package shapeinfer

import (
	"fmt"
	"maps"
	"math"
	"slices"

	"github.com/flightsrv/flightsrv/internal/column/vector"
	"github.com/flightsrv/flightsrv/internal/fault"
	"github.com/flightsrv/flightsrv/internal/ui/suggest"
	"github.com/flightsrv/flightsrv/schema"
)

// Rules holds a source's fields and the shapes that the user declared for them.
type Rules struct {
	fields   []schema.Field
	declared map[string]schema.Shape // by Path.Key
}

// NewRules checks declared shapes against the fields. A shape's key is a column's name, or a
// dotted path to a field inside a struct.
func NewRules(fields []schema.Field, declared map[string]schema.Shape) (*Rules, error) {
	r := &Rules{fields: fields, declared: make(map[string]schema.Shape)}
	for _, name := range slices.Sorted(maps.Keys(declared)) {
		shape := declared[name]
		path, f := schema.Find(fields, name)
		if f == nil {
			return nil, fmt.Errorf("a shape is declared for %q, but there is no such column; %s", name, suggest.Among(name, "columns", schema.Paths(fields)))
		}
		if reason := whyImpossible(*f, shape); reason != "" {
			return nil, fmt.Errorf("column %q, of shape %s, cannot take the shape %s: %s", name, f.Shape, shape, reason)
		}
		if len(shape) > 0 {
			r.declared[path.Key()] = shape
		}
	}
	return r, nil
}

func whyImpossible(f schema.Field, shape schema.Shape) (reason string) {
	first := slices.Index(shape, schema.Dynamic)
	switch {
	case len(shape) > schema.MaxDepth || schema.Size(shape) > math.MaxInt32:
		return "no row can be that large"
	case len(shape) == len(f.Shape):
		return ""
	case len(f.Shape) == 0:
		return fmt.Sprintf("it holds single %s values, not arrays", f.DType)
	case len(shape) == 0:
		return "an array is never a scalar"
	case first >= 0 && !shape[first+1:].Static(), schema.Size(shape) == 0:
		return "to reshape rows, give every dimension but at most one, and none as 0"
	}
	return ""
}

// applyShape returns v with the declared shape, or an error for the first row that does not fit it.
func applyShape(v *vector.Vector, rank int, declared schema.Shape) (*vector.Vector, error) {
	if rank != len(declared) {
		reshaped, bad := v.Reshape(rank, declared)
		if reshaped == nil {
			return nil, mismatch(v, bad, declared)
		}
		return reshaped, nil
	}
	for a := range v.Arrays(rank) {
		for d, n := range declared[:a.Depth] {
			if n != schema.Dynamic && n != a.Shape[d] {
				return nil, mismatch(v, a, declared)
			}
		}
	}
	return v, nil
}

func mismatch(v *vector.Vector, a vector.Array, declared schema.Shape) error {
	return v.Errorf(0, a.Slot, "its shape %s does not fit the declared shape %s; mend the row, or with %s declare ? where rows differ",
		a.Shape, declared, fault.Option("shapes"))
}
