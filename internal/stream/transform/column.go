package transform

import (
	"slices"

	"github.com/flightsrv/flightsrv/internal/column/vector"
	"github.com/flightsrv/flightsrv/internal/fault"
	"github.com/flightsrv/flightsrv/internal/plan"
	"github.com/flightsrv/flightsrv/internal/ui/suggest"
	"github.com/flightsrv/flightsrv/schema"
)

// column is a column on its way through the stages.
type column struct {
	schema.Field
	build  func(*Batch) (*vector.Vector, error)
	stored string // the stored column that it is made of, if any

	dimsFrom  string // the stored column whose dimensions are its last ones, if any
	addedDims int    // the dimensions that come before those
	packed    bool
	limits    []plan.LengthLimit

	fillValues map[string][]string // that have taken the place of nulls, by the key of a path within it

	owner       *column // it comes whenever that column does
	always      bool    // or whatever the request's columns are
	conflictErr error   // why the sources of a mix cannot give it
	missingErr  error   // why it has to be asked for by name
}

// then adds a step to the making of the column.
func (c *column) then(step step) {
	before := c.build
	c.build = func(b *Batch) (*vector.Vector, error) {
		v, err := before(b)
		if err != nil {
			return nil, err
		}
		return step(b, v)
	}
}

// oncePerBatch returns a function that looks at the vector of the column as it is so far. It does so once
// for each batch, however many columns are made of the result.
func oncePerBatch[T any](c *column, look func(*Batch, *vector.Vector) (T, error)) func(*Batch) (T, error) {
	before := new(*c)
	return func(b *Batch) (found T, _ error) {
		if found, ok := b.computed[before]; ok {
			return found.(T), nil
		}
		v, err := before.build(b)
		if err == nil {
			found, err = look(b, v)
		}
		if err == nil {
			b.computed[before] = found
		}
		return found, err
	}
}

// refresh follows a change to a column's dtype, shape or nulls.
func (c *column) refresh() {
	fields := schema.Clone([]schema.Field{c.Field})
	refreshFields(fields, true)
	c.Field = fields[0]
}

// refreshFields takes whether the fields have neither a null nor a map around them.
func refreshFields(fields []schema.Field, solid bool) {
	for i := range fields {
		f := &fields[i]
		solid := solid && f.Nulls == 0 && f.InnerNulls == 0 && f.DType != schema.Map
		f.Tensor = solid && len(f.Shape) > 0 && f.Shape.Static() && f.DType.IsNumber() && schema.Size(f.Shape) < 1<<31
		if f.Shape.Static() {
			f.MaxShape = nil
		}
		if len(f.Shape) > 0 {
			f.Extension = nil
		}
		refreshFields(f.Fields, solid)
	}
}

// columns are those that a stage has to work on.
type columns []*column

func (all columns) names() []string {
	names := make([]string, len(all))
	for i, c := range all {
		names[i] = c.Name
	}
	return names
}

// columnIndex finds columns by name. Of two with one name, it has the first, which is the dataset's.
type columnIndex struct {
	all   columns
	first map[string]*column
}

func (all columns) byName() columnIndex {
	x := columnIndex{all, make(map[string]*column, len(all))}
	for _, c := range slices.Backward(all) {
		x.first[c.Name] = c
	}
	return x
}

// find takes the key of the request that has the name, if the error should tell it.
func (x columnIndex) find(name, key string) (*column, error) {
	if c := x.first[name]; c != nil {
		return c, nil
	}
	where, remedy := "", suggest.Among(name, "columns", x.all.names())
	if key != "" {
		where = ` in "` + key + `"`
	}
	if c, _ := x.findField(name); c != nil {
		remedy = "that takes only whole columns, and this is a field of " + c.Name
	}
	return nil, fault.Invalid.Errorf("unknown column %.200q%s; %s", name, where, remedy)
}

// findField returns the column that has a field with a dotted path, and that path.
func (x columnIndex) findField(name string) (*column, schema.Path) {
	for _, c := range x.all {
		if len(c.Fields) > 0 {
			if path, f := schema.Find([]schema.Field{c.Field}, name); f != nil {
				return c, path
			}
		}
	}
	return nil, nil
}
