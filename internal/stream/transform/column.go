package transform

import (
	"slices"

	"github.com/flightsrv/flightsrv/internal/column/vector"
	"github.com/flightsrv/flightsrv/internal/fault"
	"github.com/flightsrv/flightsrv/internal/ui/suggest"
	"github.com/flightsrv/flightsrv/schema"
)

// column is a column on its way through the stages.
type column struct {
	schema.Field
	make  func(*Batch) (*vector.Vector, error)
	reads string // the stored column that it is made of, if any

	origin string // the stored column whose dimensions are its last ones, if any
	added  int    // the dimensions that come before those
	packed bool
	limits []Limit

	fillers map[string][]string // that have taken the place of nulls, by the key of a path within it

	owner   *column // it comes whenever that column does
	always  bool    // or whatever the request's columns are
	broken  error   // why the sources of a mix cannot give it
	partial error   // why it has to be asked for by name
}

// then adds a step to the making of the column.
func (c *column) then(step change) {
	before := c.make
	c.make = func(b *Batch) (*vector.Vector, error) {
		v, err := before(b)
		if err != nil {
			return nil, err
		}
		return step(b, v)
	}
}

// shared returns a function that looks at the vector of the column as it is so far. It does so once
// for each batch, however many columns are made of the result.
func shared[T any](c *column, look func(*Batch, *vector.Vector) (T, error)) func(*Batch) (T, error) {
	before := new(*c)
	return func(b *Batch) (found T, _ error) {
		if found, ok := b.found[before]; ok {
			return found.(T), nil
		}
		v, err := before.make(b)
		if err == nil {
			found, err = look(b, v)
		}
		if err == nil {
			b.found[before] = found
		}
		return found, err
	}
}

// settle follows a change to a column's dtype, shape or nulls.
func (c *column) settle() {
	fields := schema.Clone([]schema.Field{c.Field})
	settle(fields, true)
	c.Field = fields[0]
}

// settle takes whether the fields have neither a null nor a map around them.
func settle(fields []schema.Field, solid bool) {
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
		settle(f.Fields, solid)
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

// index finds columns by name. Of two with one name, it has the first, which is the dataset's.
type index struct {
	all   columns
	first map[string]*column
}

func (all columns) byName() index {
	x := index{all, make(map[string]*column, len(all))}
	for _, c := range slices.Backward(all) {
		x.first[c.Name] = c
	}
	return x
}

// find takes the key of the request that has the name, if the error should tell it.
func (x index) find(name, key string) (*column, error) {
	if c := x.first[name]; c != nil {
		return c, nil
	}
	where, remedy := "", suggest.Among(name, "columns", x.all.names())
	if key != "" {
		where = ` in "` + key + `"`
	}
	if c, _ := x.inside(name); c != nil {
		remedy = "that takes only whole columns, and this is a field of " + c.Name
	}
	return nil, fault.Invalid.Errorf("unknown column %.200q%s; %s", name, where, remedy)
}

// inside returns the column that has a field with a dotted path, and that path.
func (x index) inside(name string) (*column, schema.Path) {
	for _, c := range x.all {
		if len(c.Fields) > 0 {
			if path, f := schema.Find([]schema.Field{c.Field}, name); f != nil {
				return c, path
			}
		}
	}
	return nil, nil
}
