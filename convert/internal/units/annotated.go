package units

import (
	"context"
	"fmt"
	"slices"

	"github.com/flightsrv/flightsrv/convert/internal/format/coco"
	"github.com/flightsrv/flightsrv/convert/internal/format/objects"
	"github.com/flightsrv/flightsrv/convert/internal/format/yolo"
	"github.com/flightsrv/flightsrv/internal/fault"
	"github.com/flightsrv/flightsrv/internal/source"
	yololayout "github.com/flightsrv/flightsrv/internal/source/yolo"
	"github.com/flightsrv/flightsrv/internal/wire/options"
)

const imageColumn = "image"

// annotatedRows returns the rows of a COCO or a YOLO dataset, one for each image.
func (b *Builder) annotatedRows(ctx context.Context) ([]sampleRows, error) {
	for _, option := range options.TextOnly(b.Rules.Reading) {
		if option != "encoding" {
			return nil, source.Errorf(b.Patterns[0], "it is no table in text, so %s does not apply; leave that out", fault.Option(option))
		}
	}
	if b.Files[0].Folders() != nil {
		return b.cocoRows(ctx)
	}
	set, err := b.yoloRows(ctx)
	return []sampleRows{set}, err
}

// readWhole calls read with a file whose Local is set. Units are saved under its digest, so it must not have changed.
func (b *Builder) readWhole(ctx context.Context, i int, read func(source.File) error) error {
	local, release, err := b.Fetch(ctx, i)
	if err != nil {
		return err
	}
	defer release()
	f := b.Files[i]
	f.SetLocal(local)
	if err := read(f); err != nil {
		return source.Error(f.Path, err)
	}
	return b.Hashes[i].Confirm(ctx, f.Path)
}

func (b *Builder) cocoRows(ctx context.Context) (sets []sampleRows, _ error) {
	scratch, err := b.scratchFile()
	var documents []*coco.File // they come first among the files
	for i := 0; err == nil && i < len(b.Files) && !b.Files[i].Named; i++ {
		err = b.readWhole(ctx, i, func(f source.File) error {
			document, err := coco.Scan(ctx, f, b.Rules.Encoding, scratch, b.Warn)
			documents = append(documents, document)
			return err
		})
	}
	if err != nil {
		return nil, err
	}
	x, layout := b.newFinder(), coco.Layout(documents, b.Warn)
	for i, document := range documents {
		if err := b.checkCategories(documents[0], document, i); err != nil {
			return nil, err
		}
		set := sampleRows{names: []string{imageColumn}, owner: &b.Files[i]}
		for row, name := range document.Names() {
			image, err := x.find(set.owner.Folders()[0].Path, name)
			if err != nil {
				return nil, source.Errorf(set.owner.Path, "images[%d]: %w", row, err)
			} else if image != noFile {
				set.rows, set.detailRows = append(set.rows, []int{image}), append(set.detailRows, row)
			}
		}
		if set.details, err = objects.NewColumns(layout, document.Classes(), b.Like).Details(document.Read); err != nil {
			return nil, err
		}
		set.details.Path, set.details.Recipe = set.owner.Path, set.details.Recipe+b.recipeOf(i)
		if len(set.rows) > 0 {
			sets = append(sets, set)
		}
	}
	if sets == nil {
		return nil, source.Errorf(b.Files[0].Path, "every image is excluded; give %s a narrower glob", fault.Option("exclude"))
	}
	return sets, nil
}

// checkCategories fails if the i-th file numbers its classes otherwise than the first, and no dataset says how to renumber them.
func (b *Builder) checkCategories(first, other *coco.File, i int) error {
	if b.Like != nil || !b.Rules.Keeps(objects.Column) || first.Classes() == nil || other.Classes() == nil || slices.Equal(first.Classes(), other.Classes()) {
		return nil
	}
	return source.Errorf(b.Files[i].Path, "its categories differ from those of %q, so a label would mean two things; convert the file that has all the classes first, and give that dataset to %s",
		b.Files[0].Path, fault.Option("like"))
}

// yoloRows takes each label file for that of the image before it.
func (b *Builder) yoloRows(ctx context.Context) (set sampleRows, err error) {
	labels, namesPath, hasOutlines := yolo.Labels{Rules: b.Rules}, "", false
	for i := 0; err == nil && i < len(b.Files); i++ {
		switch b.Files[i].Format.Name {
		case yololayout.LabelFormat:
			set.rows[len(set.rows)-1][1], hasOutlines = i, hasOutlines || b.Surveys[i].HasOutlines
		case yololayout.NamesFormat:
			err = b.readWhole(ctx, i, func(f source.File) error {
				config, err := yolo.ReadNames(f, b.Rules.Encoding)
				if err == nil && namesPath != "" && !config.Agrees(labels.Config) {
					return fmt.Errorf("it has other classes or keypoints than %q, so a number would mean two things; convert their images apart", namesPath)
				}
				labels.Config, namesPath = config, f.Path
				return err
			})
		default:
			set.rows, set.detailRows = append(set.rows, []int{i, noFile}), append(set.detailRows, len(set.rows))
		}
	}
	if err != nil {
		return set, err
	}
	set.names = []string{imageColumn, ""}
	set.details, err = objects.NewColumns(labels.Layout(hasOutlines), labels.Classes, b.Like).Details(labels.Read)
	return set, err
}
