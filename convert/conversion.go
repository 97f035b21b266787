package convert

import (
	"cmp"
	"maps"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"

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
	units       []unit
	size        int64          // of all units
	read        []schema.Field // what the units' columns are read as
	outputs     []outputColumn
	fields      []schema.Field          // of the outputs, before any shape is declared or inferred
	shapes      map[string]schema.Shape // as declared, and as the options imply
	compression part.Compression
	rules       *shapeinfer.Rules
	progress    func(protocol.Progress)
	warn        func(fault.Text)
}

func newConversion(units []format.Unit, r *reading.Rules, o Options) (_ *conversion, err error) {
	p := &conversion{compression: o.compression(), progress: o.Progress, warn: o.warn}
	for i, u := range units {
		p.units, p.size = append(p.units, unit{Unit: u}), p.size+u.Size
		if err := cmp.Or(o.reference.renumber(&p.units[i].Unit), p.units[i].setTypes(r, o.Shapes)); err != nil {
			return nil, source.Error(u.Path, o.reference.explain(err))
		}
	}
	if p.read, err = unify(p.units, len(r.Columns) > 0, o.warn); err != nil {
		return nil, err
	}
	if err := p.applyOptions(r, o); err != nil {
		return nil, fault.Invalid.Errorf("%w", err)
	}
	return p, nil
}

// applyOptions applies the options that concern all the units alike.
func (p *conversion) applyOptions(r *reading.Rules, o Options) (err error) {
	named := *r
	named.Types = o.Types // only the user's; choose reports a column of the reference that is missing
	if err := checkNames(&named, p.read); err != nil {
		return err
	}
	if p.outputs, err = stack(p.read, r); err != nil {
		return err
	}
	if o.reference != nil {
		if p.outputs, err = o.reference.choose(p.outputs, p.read, r); err != nil {
			return err
		}
	}
	for _, m := range p.outputs {
		if o.DType != "" {
			m.castFloats(p.read, schema.DType(o.DType), r)
		}
		p.fields = append(p.fields, m.field(p.read))
	}
	p.shapes = o.reference.shapes(p.fields)
	for _, name := range r.Sparse { // the number of values stays dynamic, even if all rows agree
		if _, f := schema.Find(p.fields, name); f.Fields != nil {
			p.shapes[name+".indices"], p.shapes[name+".values"] = schema.Shape{schema.Dynamic}, schema.Shape{schema.Dynamic}
		}
	}
	maps.Copy(p.shapes, o.Shapes)
	p.rules, err = shapeinfer.NewRules(p.fields, p.shapes)
	return err
}

// columns turns a source's batch into the output columns.
func (p *conversion) columns(declared []arrow.Field, arrays []arrow.Array, decoders map[string]fromarrow.Decoder) []fromarrow.Column {
	read, columns := fromarrow.Columns(p.read, declared, arrays, decoders), make([]fromarrow.Column, len(p.outputs))
	for i, m := range p.outputs {
		columns[i] = m.column(read)
	}
	return columns
}

// mayRestart reports whether any field starts out in a storage that its rows may not suit.
func (p *conversion) mayRestart() bool {
	return slices.ContainsFunc(storages(p.rules.Fields(&shapeinfer.Summary{})), func(s schema.Storage) bool { return s != schema.Lists })
}

func storages(fields []schema.Field) (all []schema.Storage) {
	for _, f := range schema.All(fields) {
		all = append(all, f.Storage)
	}
	return all
}
