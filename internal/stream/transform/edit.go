package transform

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"

	"github.com/flightsrv/flightsrv/internal/column/cast"
	"github.com/flightsrv/flightsrv/internal/column/vector"
	"github.com/flightsrv/flightsrv/internal/fault"
	"github.com/flightsrv/flightsrv/protocol"
	"github.com/flightsrv/flightsrv/schema"
)

func (all outputColumns) transform(t protocol.Transform, classes *classTracker) (outputColumns, error) {
	named, dropped := all.byName(), make(map[*outputColumn]bool)
	for _, name := range t.Drop {
		c, err := named.find(name, "transforms.drop")
		if err != nil {
			return nil, err
		}
		dropped[c] = true
	}
	asBytes := make(map[string]struct{})
	for _, name := range t.AsBytes {
		asBytes[name] = struct{}{}
	}
	err := cmp.Or(
		named.rename(t.Rename),
		edit(named, "cast", t.Cast, castField),
		edit(named, "reshape", t.Reshape, reshapeField),
		edit(named, "fill_nulls", t.FillNulls, classes.fillField),
		edit(named, "as_bytes", asBytes, bytesField),
		edit(named, "encode", t.Encode, classes.encodeField),
	)
	return slices.DeleteFunc(all, func(c *outputColumn) bool { return dropped[c] }), err
}

// rename changes all names at once, so two columns can swap names.
func (x columnIndex) rename(names map[string]string) error {
	given := make(map[string]bool)
	for _, old := range slices.Sorted(maps.Keys(names)) {
		c, err := x.find(old, "transforms.rename")
		if err != nil {
			return err
		}
		name := names[old]
		if _, leaves := names[name]; name == "" || given[name] || (x.first[name] != nil && !leaves) {
			return fault.Invalid.Errorf(`%s cannot rename %q to %.200q; choose a name that no other column has`, fault.Option("transforms"), old, name)
		}
		c.Name, given[name] = name, true
	}
	return nil
}

// step computes a field's new vector from its old one.
type step func(*Batch, *vector.Vector) (*vector.Vector, error)

// target is a field that a transform names.
type target struct {
	*schema.Field
	name   string // as written in the request
	column *outputColumn
	path   schema.Path // within the column
}

// edit applies one kind of transform to the fields that it names. editor changes a field, and returns
// the matching step for its vectors.
func edit[T any](x columnIndex, kind string, edits map[string]T, editor func(f target, argument T) (step, error)) error {
	for _, name := range slices.Sorted(maps.Keys(edits)) {
		c, path := x.first[name], schema.Path{name}
		if c == nil {
			if c, path = x.findField(name); c == nil {
				_, err := x.find(name, "transforms."+kind)
				return err
			}
		}
		if c.conflictErr != nil {
			continue
		}
		before := []schema.Field{c.Field}
		after := schema.Clone(before)
		_, f := schema.Find(after, name)
		was := f.TypeName()
		apply, err := editor(target{f, name, c, path[1:]}, edits[name])
		if scan, ok := errors.AsType[scanError](err); ok {
			return scan.error
		} else if err != nil {
			return fault.Invalid.Errorf(`%s cannot %s %q, which is %s: %w`, fault.Option("transforms"), kind, name, was, err)
		}
		if c.Field = after[0]; kind == "reshape" && len(path) == 1 {
			c.dimsFrom, c.packed = "", false
		}
		c.refresh()
		c.then(func(b *Batch, v *vector.Vector) (*vector.Vector, error) {
			changed, err := vector.Rewrite(before, []*vector.Vector{v}, func(at schema.Path, _ *schema.Field, v *vector.Vector) (*vector.Vector, error) {
				if slices.Equal(at, path) {
					return apply(b, v)
				}
				return v, nil
			})
			if e, ok := errors.AsType[*vector.RowError](err); ok {
				return nil, fault.Invalid.Errorf("row %d of the batch: column %q %s", e.Row, name, e.Reason)
			} else if err != nil {
				return nil, err
			}
			return changed[0], nil
		})
	}
	return nil
}

func castField(f target, dtype string) (step, error) {
	from, to := *f.Field, schema.DType(dtype)
	if canonical, ok := schema.DTypeOf(to.Arrow()); !ok || canonical != to {
		return nil, fault.Errorf("%.60q is not a dtype; write one as %s shows it, such as float32 or int64", dtype, fault.Action("inspect"))
	}
	remedy := fault.Textf("give %s a wider dtype, or %s", fault.Option("transforms.cast"), orFilter)
	keepsBytes := from.DType.IsBytes() && to.IsBytes() && (from.DType.IsText() || !to.IsText())
	if from.DType != to && from.DType != schema.Null && !keepsBytes && cast.Values(from.DType, to, remedy) == nil {
		return nil, fmt.Errorf("its values cannot become %s; numbers, bools, decimals and times become numbers, text takes \"encode\", and a struct's fields are cast one by one", to)
	}
	if f.SetDType(to); !to.IsInteger() {
		f.Classes = nil
	}
	convert := converter(f.name, &from, new(*f.Field), 0, remedy)
	return func(b *Batch, v *vector.Vector) (*vector.Vector, error) { return convert(b, v), nil }, nil
}

func reshapeField(f target, shape schema.Shape) (step, error) {
	from, size, free := *f.Field, schema.Size(shape), slices.Index(shape, schema.Dynamic)
	switch had := schema.Size(from.Shape); {
	case len(shape) > schema.MaxDepth || size > math.MaxInt32:
		return nil, errors.New("no row can be that large")
	case size == 0 || (free >= 0 && !shape[free+1:].Static()):
		return nil, errors.New("give every dimension but at most one, and none as 0")
	case from.Shape.Static() && ((free < 0 && had != size) || had%size != 0):
		return nil, fmt.Errorf("%d elements do not make the shape %s", had, shape)
	case len(shape) == 0 && len(from.Shape) > 0 && (!from.Shape.Static() || from.Nulls+from.InnerNulls > 0):
		return nil, errors.New("only an array of one element, with no nulls, becomes a scalar")
	}
	f.Shape, f.MaxShape, f.Lengths, f.SparseSize = slices.Clone(shape), slices.Clone(shape), nil, 0
	if free >= 0 && from.Bounds().Static() {
		if f.MaxShape[free] = schema.Size(from.Bounds()) / size; from.Shape.Static() {
			f.Shape = f.MaxShape
		}
	}
	if len(from.Shape) == 0 && len(shape) > 0 {
		f.Nulls, f.InnerNulls = 0, f.Nulls
	}
	return func(_ *Batch, v *vector.Vector) (*vector.Vector, error) {
		rank := len(from.Shape)
		if len(shape) == 0 {
			return v.Elements(rank), nil
		} else if rank == 0 {
			v, rank = shaped(v.Len, schema.Shape{1}, v), 1
		}
		reshaped, bad := v.Reshape(rank, shape)
		if reshaped == nil {
			return nil, v.Errorf(0, bad.Slot, `has the shape %s, which "transforms" cannot reshape to %s; %s`, bad.Shape, shape, orFilter)
		}
		return reshaped, nil
	}, nil
}

func fillField(f target, value protocol.Value) (step, error) {
	if f.DType == schema.Null {
		return nil, errors.New("it has no type of its own; cast it first")
	}
	t, err := newTaker(value, f.DType, "fill_nulls", f.name)
	if err != nil {
		return nil, err
	}
	t.fillNulls, f.Nulls, f.InnerNulls = true, 0, 0
	for _, member := range schema.All(f.Fields) {
		if member.DType != schema.Null {
			member.Nulls, member.InnerNulls = 0, 0
		}
	}
	filled := *f.Field
	return func(_ *Batch, v *vector.Vector) (*vector.Vector, error) {
		if v.LoadSlots != nil && vector.IsWord(v.Width) {
			return fillSlots(v, t.value), nil
		}
		var whole runs
		whole.add(0, 0, v.Len)
		return t.take(&filled, 0, []*vector.Vector{v}, whole), nil
	}, nil
}

// bytesField adds a last dimension. It has no bound, since manifests do not record the longest value.
func bytesField(f target, _ struct{}) (step, error) {
	rank := len(f.Shape)
	if !f.DType.IsBytes() {
		return nil, errors.New("that takes only string and binary values, whose length is not fixed")
	} else if rank == schema.MaxDepth {
		return nil, errors.New("it has the most dimensions that a row can have")
	}
	f.DType, f.Extension = "uint8", nil
	f.Shape, f.MaxShape = append(slices.Clip(f.Shape), schema.Dynamic), append(slices.Clip(f.Bounds()), schema.Dynamic)
	return func(_ *Batch, v *vector.Vector) (*vector.Vector, error) {
		values := v.Elements(rank)
		lists := values.Nest(1, &vector.Vector{Width: 1, Len: values.Lengths.Total, LoadAt: values.LoadAt})
		lists.Lengths = values.Lengths
		return v.WithElements(rank, lists), nil
	}, nil
}
