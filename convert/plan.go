package convert

import (
	"slices"

	"github.com/flightsrv/flightsrv/convert/internal/source"
	"github.com/flightsrv/flightsrv/internal/fault"
	"github.com/flightsrv/flightsrv/internal/part"
	"github.com/flightsrv/flightsrv/protocol"
	"github.com/flightsrv/flightsrv/schema"
	"github.com/flightsrv/flightsrv/shapeinfer"
)

// plan holds what is settled before any row is read.
type plan struct {
	units       []unit
	size        int64          // of them all
	fields      []schema.Field // as the source has them
	dtype       schema.DType
	compression part.Compression
	rules       *shapeinfer.Rules
	progress    func(protocol.Progress)
}

func newPlan(units []source.Unit, o Options) (_ *plan, err error) {
	p := &plan{fields: units[0].Fields, dtype: schema.DType(o.DType), compression: o.compression(), progress: o.Progress}
	for _, u := range units {
		p.units, p.size = append(p.units, unit{Unit: u}), p.size+u.Size
		if p.fields, err = schema.Unify(p.fields, u.Fields); err != nil {
			return nil, fault.Invalid.Errorf("sources %q and %q do not match: %w; give them the same columns, or convert them apart",
				units[0].Path, u.Path, err)
		}
	}
	cast := schema.Clone(p.fields)
	for _, f := range schema.All(cast) {
		if p.casts(f) {
			f.DType, f.Extension = p.dtype, nil
		}
	}
	if p.rules, err = shapeinfer.NewRules(cast, o.Shapes); err != nil {
		return nil, fault.Invalid.Errorf("%w", err)
	}
	return p, nil
}

// mayRestart reports whether any field starts out in a storage that its rows may not suit.
func (p *plan) mayRestart() bool {
	return slices.ContainsFunc(storages(p.rules.Fields(&shapeinfer.Summary{})), func(s schema.Storage) bool { return s != schema.Lists })
}

func storages(fields []schema.Field) (all []schema.Storage) {
	for _, f := range schema.All(fields) {
		all = append(all, f.Storage)
	}
	return all
}
