package transform

import (
	"slices"

	"github.com/flightsrv/flightsrv/internal/column/vector"
	"github.com/flightsrv/flightsrv/internal/fault"
	"github.com/flightsrv/flightsrv/internal/plan"
	"github.com/flightsrv/flightsrv/internal/ui/suggest"
	"github.com/flightsrv/flightsrv/schema"
)

// outputColumn is a column of the batches, as the stages have made it so far.
type outputColumn struct {
	schema.Field
	build  func(*Batch) (*vector.Vector, error)
	stored string // the stored column that it is made from, if any

	dimsFrom  string // the stored column that gives its last dimensions, if any
	addedDims int    // the dimensions before those
	packed    bool
	limits    []plan.LengthLimit

	fillValues map[string][]string // the values of fill_nulls, by the key of a path

	owner       *outputColumn // it is served whenever its owner is
	always      bool          // it is served even if not named
	conflictErr error         // the sources of a mix disagree on its type
	missingErr  error         // a source lacks it, so it is served only if named
}

func (c *outputColumn) then(next step) {
	before := c.build
	c.build = func(b *Batch) (*vector.Vector, error) {
		v, err := before(b)
		if err != nil {
			return nil, err
		}
		return next(b, v)
	}
}

// oncePerBatch applies compute to the column's current vector, and caches the result in the batch.
func oncePerBatch[T any](c *outputColumn, compute func(*Batch, *vector.Vector) (T, error)) func(*Batch) (T, error) {
	before := new(*c)
	return func(b *Batch) (found T, _ error) {
		if found, ok := b.computed[before]; ok {
			return found.(T), nil
		}
		v, err := before.build(b)
		if err == nil {
			found, err = compute(b, v)
		}
		if err == nil {
			b.computed[before] = found
		}
		return found, err
	}
}

// refresh updates the derived parts of the field, after a change of dtype, shape or nulls.
func (c *outputColumn) refresh() {
	fields := schema.Clone([]schema.Field{c.Field})
	refreshFields(fields, true)
	c.Field = fields[0]
}

// A field can be a tensor only if it is dense: it has no nulls, and no null or map around it.
func refreshFields(fields []schema.Field, dense bool) {
	for i := range fields {
		f := &fields[i]
		dense := dense && f.Nulls == 0 && f.InnerNulls == 0 && f.DType != schema.Map
		f.Tensor = dense && len(f.Shape) > 0 && f.Shape.Static() && f.DType.IsNumber() && schema.Size(f.Shape) < 1<<31
		if f.Shape.Static() {
			f.MaxShape = nil
		}
		if len(f.Shape) > 0 {
			f.Extension = nil
		}
		refreshFields(f.Fields, dense)
	}
}

type outputColumns []*outputColumn

func (all outputColumns) names() []string {
	names := make([]string, len(all))
	for i, c := range all {
		names[i] = c.Name
	}
	return names
}

// columnIndex finds columns by name. If a name repeats, the dataset's own column wins.
type columnIndex struct {
	all   outputColumns
	first map[string]*outputColumn
}

func (all outputColumns) byName() columnIndex {
	x := columnIndex{all, make(map[string]*outputColumn, len(all))}
	for _, c := range slices.Backward(all) {
		x.first[c.Name] = c
	}
	return x
}

// find returns a column. key is the request's key that names it, for errors.
func (x columnIndex) find(name, key string) (*outputColumn, error) {
	if c := x.first[name]; c != nil {
		return c, nil
	}
	remedy := suggest.Among(name, "columns", x.all.names())
	if c, _ := x.findField(name); c != nil {
		remedy = "that takes only whole columns, and this is a field of " + c.Name
	}
	return nil, fault.Invalid.Errorf("in %s, unknown column %.200q; %s", fault.Option(key), name, remedy)
}

// findField returns the column that has a nested field, and the field's path.
func (x columnIndex) findField(name string) (*outputColumn, schema.Path) {
	for _, c := range x.all {
		if len(c.Fields) > 0 {
			if path, f := schema.Find([]schema.Field{c.Field}, name); f != nil {
				return c, path
			}
		}
	}
	return nil, nil
}
