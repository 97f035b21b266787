package source

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"

	"github.com/flightsrv/flightsrv/convert/internal/picture"
	"github.com/flightsrv/flightsrv/internal/files"
	"github.com/flightsrv/flightsrv/internal/printable"
	"github.com/flightsrv/flightsrv/schema"
)

const (
	groupBytes = 16 << 20 // of images in a unit, on average
	leastImage = 4 << 10  // a smaller one counts as this large
)

// imageUnits labels each image with its folder. Groups end where the images' hashes say, so that
// an image that is added or removed changes only its own.
func (p *Planner) imageUnits(indexes []int) (units []Unit, _ error) {
	labels := make(map[string]int)
	for _, i := range indexes {
		if _, class := files.Keys(p.Files[i].Folder); class != "" {
			labels[class] = 0
		}
	}
	classes := slices.Sorted(maps.Keys(labels))
	for label, class := range classes {
		labels[class], classes[label] = label, printable.Name(class)
	}
	if nested := slices.IndexFunc(classes, func(class string) bool { return strings.Contains(class, "/") }); nested >= 0 {
		p.Warn(fmt.Sprintf("each folder of images is a class, such as %q; if its first step is a split, convert the splits apart", classes[nested]))
	}
	columns := []arrow.Field{{Name: "image", Type: arrow.BinaryTypes.Binary}, {Name: "path", Type: arrow.BinaryTypes.String}}
	if len(classes) > 0 {
		columns = slices.Insert(columns, 1, arrow.Field{Name: "label", Type: arrow.PrimitiveTypes.Int64})
	}
	all := arrow.NewSchema(columns, nil)
	fields, err := fieldsOf(all, p.Rules)
	if _, label := schema.Find(fields, "label"); label != nil {
		label.Classes = classes
	}
	for err == nil && len(indexes) > 0 {
		g, n := &imageGroup{schema: all, labels: labels}, p.groupLength(indexes)
		u := Unit{Path: p.Files[indexes[0]].Path, Files: indexes[:n], Fields: fields, Segments: 1, Open: g.open}
		var recipe strings.Builder
		for _, i := range u.Files {
			f := p.Files[i]
			_, class := files.Keys(f.Folder)
			fmt.Fprintf(&recipe, "%q %d ", placing(f), labels[class])
			g.files, g.size = append(g.files, f), g.size+f.Size
		}
		u.Size, u.Recipe = g.size, recipe.String()
		units, indexes = append(units, u), indexes[n:]
	}
	return units, files.Blame(p.Files[0].Path, err)
}

func (p *Planner) groupLength(indexes []int) int {
	keys, _ := files.Keys(p.Files[indexes[0]].Folder)
	var bytes int64
	for n, i := range indexes {
		if own, _ := files.Keys(p.Files[i].Folder); !slices.Equal(own, keys) {
			return n
		}
		size := max(p.Files[i].Size, leastImage)
		draw, _ := strconv.ParseInt(p.Digests[i][:12], 16, 64) // a digest is hex
		if bytes += size; (bytes >= groupBytes/4 && draw%groupBytes < size) || bytes >= 4*groupBytes {
			return n + 1
		}
	}
	return len(indexes)
}

type imageGroup struct {
	schema *arrow.Schema
	labels map[string]int
	files  []File
	size   int64
}

func (g *imageGroup) open(locals []string) ([]Segment, error) {
	return []Segment{{
		Path: g.files[0].Path, Schema: g.schema, Size: g.size, Memory: 8 * batchBytes,
		Read:   func(ctx context.Context, _ Room, emit Emit) error { return g.read(ctx, locals, emit) },
		FileOf: func(row int64) string { return g.files[row].Path },
	}}, nil
}

func (g *imageGroup) read(ctx context.Context, locals []string, emit Emit) error {
	b := array.NewRecordBuilder(memory.DefaultAllocator, g.schema)
	defer b.Release()
	images, paths := b.Field(0).(*array.BinaryBuilder), b.Field(g.schema.NumFields()-1).(*array.StringBuilder)
	for i, f := range g.files {
		data, err := readImage(f, locals[i])
		if err = errors.Join(err, ctx.Err()); err != nil {
			return Blamed{files.Blame(f.Path, err)}
		}
		images.Append(data)
		paths.Append(printable.Name(path.Join(f.Folder, path.Base(f.Path))))
		if labels, ok := b.Field(1).(*array.Int64Builder); ok {
			_, class := files.Keys(f.Folder)
			labels.AppendValues([]int64{int64(g.labels[class])}, []bool{class != ""})
		}
		if images.DataLen() >= batchBytes || i == len(g.files)-1 {
			if err := emit(b.NewRecordBatch().Columns(), float64(i+1)/float64(len(g.files))); err != nil {
				return err
			}
		}
	}
	return nil
}

func readImage(f File, local string) ([]byte, error) {
	if f.Size > schema.MaxRowBytes {
		return nil, errLargeRow
	}
	data, err := os.ReadFile(local)
	if head := string(data[:min(len(data), 12)]); err == nil && !picture.Is(head) {
		err = fmt.Errorf("%w: it starts with %q; replace or remove it", picture.ErrUnknown, head)
	}
	return data, err
}
