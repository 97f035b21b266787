package plan

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/flightsrv/flightsrv/internal/fault"
	"github.com/flightsrv/flightsrv/internal/plan/rowstats"
	"github.com/flightsrv/flightsrv/internal/plan/vocabulary"
	"github.com/flightsrv/flightsrv/internal/ui/suggest"
	"github.com/flightsrv/flightsrv/protocol"
	"github.com/flightsrv/flightsrv/schema"
)

const maxClassDatasets = 256 // as many as a mix may have

// ClassFinder returns the classes of a column. It replaces the source's Datasets with their ids.
type ClassFinder func(*protocol.ClassSource) (*vocabulary.Vocabulary, error)

// Classes finds the classes of a column. Their memory is held until use returns.
func (pl *Planner) Classes(ctx context.Context, source protocol.ClassSource, use func(*vocabulary.Vocabulary) error) error {
	h := pl.memo.newHolder()
	defer h.release()
	var found *vocabulary.Vocabulary
	err := h.run(ctx, func() (err error) {
		found, err = pl.classFinder(ctx, h, nil)(&source)
		return err
	})
	if err != nil {
		return err
	}
	return use(found)
}

// pinClasses returns a copy of the transforms, with ids in place of dataset names.
func (pl *Planner) pinClasses(ctx context.Context, transforms []protocol.Transform) ([]protocol.Transform, error) {
	transforms = slices.Clone(transforms)
	for i := range transforms {
		pinned := maps.Clone(transforms[i].Encode)
		for name, e := range pinned {
			datasets, err := pl.openForClasses(ctx, e.Datasets)
			if err != nil {
				return nil, err
			}
			e.Datasets = idsOf(datasets)
			pinned[name] = e
		}
		transforms[i].Encode = pinned
	}
	return transforms, nil
}

func (pl *Planner) openForClasses(ctx context.Context, references []string) ([]*Dataset, error) {
	if len(references) > maxClassDatasets {
		return nil, fault.Invalid.Errorf(`the classes are of %d "datasets"; they may be of %d, so convert some of them as one`, len(references), maxClassDatasets)
	}
	return pl.openAll(ctx, references)
}

func idsOf(datasets []*Dataset) (ids []string) {
	for _, d := range datasets {
		ids = append(ids, string(d.ID))
	}
	return ids
}

// classFinder reads all rows, chosen or not, so that all parts of a split get the same class numbers.
func (pl *Planner) classFinder(ctx context.Context, h *holder, byDefault []*Dataset) ClassFinder {
	return func(source *protocol.ClassSource) (*vocabulary.Vocabulary, error) {
		datasets, err := pl.openForClasses(ctx, source.Datasets)
		if err != nil {
			return nil, err
		} else if datasets == nil {
			datasets = byDefault
		}
		source.Datasets = idsOf(datasets)
		datasets, integers, err := withClasses(datasets, source.Column)
		if err != nil {
			return nil, err
		}
		return getOrCompute(ctx, h, "classes "+digest(fmt.Sprintf("%#v", *source)), func(reserve reserver) (*vocabulary.Vocabulary, error) {
			v := vocabulary.New(integers)
			return v, pl.findClasses(ctx, datasets, *source, v, reserve)
		})
	}
}

// withClasses returns the datasets that have values in a column, and whether those are integers.
func withClasses(datasets []*Dataset, column string) (having []*Dataset, integers bool, _ error) {
	var known []string
	isKnown := false
	for _, d := range datasets {
		_, f := schema.Find(d.Fields, column)
		known, isKnown = append(known, schema.Paths(d.Fields)...), isKnown || f != nil
		switch {
		case f == nil || f.DType == schema.Null: // a source of a mix may lack the column
			continue
		case !f.DType.IsText() && !f.DType.IsInteger():
			return nil, false, fault.Invalid.Errorf("classes are text or integers, and %q is stored as %s; convert it with %s, or list its classes", column, f.DType, fault.Option("types"))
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

func (pl *Planner) findClasses(ctx context.Context, datasets []*Dataset, source protocol.ClassSource, v *vocabulary.Vocabulary, reserve reserver) error {
	var reserved int64
	grown := func() error {
		more := 2*v.Footprint() - reserved // growing and sorting each make a copy
		reserved += more
		return reserve(more)
	}
	for _, d := range datasets {
		if err := pl.Use(ctx, d, func() error { return rowstats.Distinct(ctx, pl.table(d), source.Column, v, grown) }); err != nil {
			return err
		}
	}
	for _, class := range source.With {
		if _, err := v.AddText(class); err != nil {
			return err
		}
	}
	if err := grown(); err != nil || source.StoredOrder {
		return err
	}
	v.Sort()
	return nil
}
