package stream

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/flightsrv/flightsrv/internal/fault"
	"github.com/flightsrv/flightsrv/internal/plan/rowstats"
	"github.com/flightsrv/flightsrv/internal/plan/vocabulary"
	"github.com/flightsrv/flightsrv/internal/stream/transform"
	"github.com/flightsrv/flightsrv/internal/ui/suggest"
	"github.com/flightsrv/flightsrv/protocol"
	"github.com/flightsrv/flightsrv/schema"
)

const maxClassDatasets = 256 // as many as a mix may have

// Classes calls use with the classes of a source.
func (l *Loader) Classes(ctx context.Context, source protocol.ClassSource, use func(*vocabulary.Vocabulary) error) error {
	held := l.memo.newHolding()
	defer held.release()
	var found *vocabulary.Vocabulary
	err := held.attempt(ctx, func(ctx context.Context) (err error) {
		found, err = l.classFinder(ctx, held, nil)(&source)
		return err
	})
	if err != nil {
		return err
	}
	return use(found)
}

// pinClasses returns transforms with ids in place of the names of the datasets that have their classes.
func (l *Loader) pinClasses(ctx context.Context, transforms []protocol.Transform) ([]protocol.Transform, error) {
	transforms = slices.Clone(transforms)
	for i := range transforms {
		pinned := maps.Clone(transforms[i].EncodeWith)
		for name, e := range pinned {
			datasets, err := l.openAll(ctx, e.Datasets)
			if err != nil {
				return nil, err
			}
			e.Datasets = idsOf(datasets)
			pinned[name] = e
		}
		transforms[i].EncodeWith = pinned
	}
	return transforms, nil
}

func (l *Loader) openAll(ctx context.Context, references []string) (datasets []*dataset, _ error) {
	if len(references) > maxClassDatasets {
		return nil, fault.Invalid.Errorf(`the classes are of %d "datasets"; they may be of %d, so convert some of them as one`, len(references), maxClassDatasets)
	}
	for _, reference := range references {
		d, err := l.open(ctx, reference)
		if err != nil {
			return nil, err
		}
		datasets = append(datasets, d)
	}
	return datasets, nil
}

func idsOf(datasets []*dataset) (ids []string) {
	for _, d := range datasets {
		ids = append(ids, string(d.ID))
	}
	return ids
}

// classFinder looks at all rows, chosen or not, so that each part of a split numbers the classes alike.
func (l *Loader) classFinder(ctx context.Context, held *holding, own []*dataset) transform.ClassFinder {
	return func(source *protocol.ClassSource) (*vocabulary.Vocabulary, error) {
		datasets, err := l.openAll(ctx, source.Datasets)
		if err != nil {
			return nil, err
		} else if datasets == nil {
			datasets = own
		}
		source.Datasets = idsOf(datasets)
		datasets, integers, err := withClasses(datasets, source.Column)
		if err != nil {
			return nil, err
		}
		return recall(ctx, held, "classes "+digest(fmt.Sprintf("%#v", *source)), func(reserve reserver) (*vocabulary.Vocabulary, int64, error) {
			v := vocabulary.New(integers)
			err := l.findClasses(ctx, datasets, *source, v, reserve)
			return v, v.Bytes(), err
		})
	}
}

// withClasses returns the datasets that have values in a column, and whether those are integers.
func withClasses(datasets []*dataset, column string) (having []*dataset, integers bool, _ error) {
	var known []string
	isKnown := false
	for _, d := range datasets {
		_, f := schema.Find(d.Fields, column)
		known, isKnown = append(known, schema.Paths(d.Fields)...), isKnown || f != nil
		switch {
		case f == nil || f.DType == schema.Null: // as in a mix
			continue
		case !f.DType.IsText() && !f.DType.IsInteger():
			return nil, false, fault.Invalid.Errorf(`classes are text or integers, and %q is stored as %s; convert it with "types", or list its classes`, column, f.DType)
		case having != nil && integers != f.DType.IsInteger():
			return nil, false, fault.Invalid.Errorf("%q is text in one dataset and integers in another; convert them alike", column)
		}
		having, integers = append(having, d), f.DType.IsInteger()
	}
	if !isKnown {
		return nil, false, fault.Invalid.Errorf("no stored column %.200q has its classes; %s", column, suggest.Among(column, "columns", known))
	}
	return having, integers, nil
}

func (l *Loader) findClasses(ctx context.Context, datasets []*dataset, source protocol.ClassSource, v *vocabulary.Vocabulary, reserve reserver) error {
	var reserved int64
	grown := func() error {
		more := 2*v.Bytes() - reserved // growing and sorting each make a copy
		reserved += more
		return reserve(more)
	}
	for _, d := range datasets {
		if err := l.using(ctx, d, func() error { return rowstats.Distinct(ctx, l.table(d), source.Column, v, grown) }); err != nil {
			return err
		}
	}
	for _, class := range source.With {
		key, err := v.KeyOf(class)
		if err == nil {
			_, err = v.Add(key)
		}
		if err != nil {
			return err
		}
	}
	if err := grown(); err != nil || source.StoredOrder {
		return err
	}
	v.Sort()
	return nil
}
