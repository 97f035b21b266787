package convert

import (
	"cmp"
	"maps"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/flightsrv/flightsrv/convert/internal/cells"
	"github.com/flightsrv/flightsrv/convert/internal/format"
	"github.com/flightsrv/flightsrv/convert/internal/reading"
	"github.com/flightsrv/flightsrv/internal/column/fromarrow"
	"github.com/flightsrv/flightsrv/internal/fault"
	"github.com/flightsrv/flightsrv/internal/part"
	"github.com/flightsrv/flightsrv/internal/source"
	"github.com/flightsrv/flightsrv/protocol"
	"github.com/flightsrv/flightsrv/schema"
	"github.com/flightsrv/flightsrv/shapeinfer"
)

// conversion holds what is decided before any row is read.
type conversion struct {
	units        []unit
	size         int64          // of all units
	read         []schema.Field // the types in which all units are read
	uploaded     []schema.Field // the types of an upload, before any option
	outputs      []outputColumn
	fields       []schema.Field          // of the outputs, before any shape is declared or inferred
	shapes       map[string]schema.Shape // as declared, and as the options imply
	geometry     *cells.Geometry         // nil unless some columns follow the decoded images
	skipsBadRows bool
	isPiece      bool // as in Options
	compression  part.Compression
	rules        *shapeinfer.Rules
	progress     func(protocol.Progress)
	warn         func(fault.Text)
}

// newConversion takes over the units, and changes them in place, since there may be very many.
func newConversion(units []format.Unit, r *reading.Rules, o Options) (_ *conversion, err error) {
	c := &conversion{skipsBadRows: r.SkipsBadRows(), isPiece: o.isPiece, compression: o.compression(), progress: o.Progress, warn: o.warn}
	c.units = make([]unit, len(units))
	for i, u := range units {
		c.units[i], c.size = unit{Unit: &units[i]}, c.size+u.Size
		if err := cmp.Or(o.reference.renumber(c.units[i].Unit), c.units[i].setTypes(r, o.Shapes)); err != nil {
			if o.reference != nil {
				err = fault.Errorf("%w (the types come from the dataset given to %s, so convert both with the same options)", err, fault.Option("like"))
			}
			return nil, source.Error(u.Path, err)
		}
		if i > 0 {
			c.units[i].shareTypes(&c.units[i-1])
		}
	}
	if c.read, err = unify(c.units, len(o.Columns) > 0, o.warn); err != nil {
		return nil, err
	}
	if err := c.applyOptions(r, o); err != nil {
		return nil, fault.Invalid.Errorf("%w", err)
	}
	return c, nil
}

// applyOptions applies the options that concern all the units alike.
func (c *conversion) applyOptions(r *reading.Rules, o Options) (err error) {
	given := *r
	given.Types = o.Types // without the reference's types, since choose reports its missing columns
	if err := checkColumnNames(&given, c.read); err != nil {
		// The columns are checked again once all the pieces are read. Until then, a typo should not go unnoticed.
		if !c.isPiece || checkColumnNames(&reading.Rules{Reading: protocol.Reading{Stack: r.Stack}}, c.read) != nil {
			return err
		}
		c.warn(fault.Textf("in some pieces, %s", fault.TextOf(err)))
	}
	if c.outputs, err = stack(c.read, r); err != nil {
		return err
	}
	if o.reference != nil {
		if c.outputs, err = o.reference.choose(c.outputs, c.read, r, c.isPiece); err != nil {
			return err
		}
	}
	for _, out := range c.outputs {
		if o.DType != "" {
			out.castFloats(c.read, schema.DType(o.DType), r)
		}
		c.fields = append(c.fields, out.field(c.read))
	}
	o.reference.setFillers(c.fields)
	if err := o.reference.setAnnotations(c.fields); err != nil {
		return err
	}
	c.shapes = o.reference.shapes(c.fields)
	for _, u := range c.units {
		for path, shape := range u.Shapes {
			if _, f := schema.Find(c.fields, path); f != nil && c.shapes[path] == nil {
				c.shapes[path] = shape
			}
		}
	}
	for _, name := range r.Sparse { // the number of values stays dynamic, even if all rows agree
		if _, f := schema.Find(c.fields, name); f != nil && f.Fields != nil {
			c.shapes[name+".indices"], c.shapes[name+".values"] = schema.Shape{schema.Dynamic}, schema.Shape{schema.Dynamic}
		}
	}
	maps.Copy(c.shapes, o.Shapes)
	if c.isPiece {
		maps.DeleteFunc(c.shapes, func(path string, _ schema.Shape) bool { return c.lacks(path) })
	}
	if err := cmp.Or(c.sizeVectors(o.reference), c.annotate(r)); err != nil {
		return err
	}
	if c.rules, err = shapeinfer.NewRules(c.fields, c.shapes); err != nil && len(o.Shapes) > 0 {
		return fault.Errorf("with %s, %w", fault.Option("shapes"), err)
	}
	return err
}

// lacks reports whether the rows have no values for a field.
func (c *conversion) lacks(path string) bool {
	_, f := schema.Find(c.fields, path)
	return f == nil || f.DType == schema.Null
}

// encodingOf returns the encoding that a field has in the first unit that gives it one.
func (c *conversion) encodingOf(path schema.Path) cells.Encoding {
	key := path.Key()
	for _, u := range c.units {
		if e, found := u.encodings[key]; found {
			return e
		}
	}
	return cells.Encoding{}
}

// columns turns a source's batch into the output columns.
func (c *conversion) columns(declared []arrow.Field, arrays []arrow.Array, decoders map[string]fromarrow.Decoder) []fromarrow.Reader {
	read, columns := fromarrow.Readers(c.read, declared, arrays, decoders), make([]fromarrow.Reader, len(c.outputs))
	for i, out := range c.outputs {
		columns[i] = out.column(read)
	}
	return columns
}

// storagesFor returns the storages that suit the rows of a summary.
func (c *conversion) storagesFor(s *shapeinfer.Summary) []schema.Storage {
	return storages(c.rules.Fields(s))
}

func storages(fields []schema.Field) (all []schema.Storage) {
	for _, f := range schema.All(fields) {
		all = append(all, f.Storage)
	}
	return all
}
