// Package libsvm reads the text format of LIBSVM and SVMlight, whose lines each have a label and a sparse vector.
package libsvm

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"

	"github.com/flightsrv/flightsrv/convert/internal/format"
	"github.com/flightsrv/flightsrv/convert/internal/format/text"
	"github.com/flightsrv/flightsrv/convert/internal/reading"
	"github.com/flightsrv/flightsrv/internal/fault"
	"github.com/flightsrv/flightsrv/internal/source"
	"github.com/flightsrv/flightsrv/schema"
)

// The columns.
const (
	labelColumn    = "label"
	featuresColumn = "features"
	queryColumn    = "qid"
)

// Reader returns the format's reader.
func Reader() format.Reader {
	return format.Reader{Survey: survey, Units: units, Options: []string{"encoding", "index_base", "skip"},
		Format: source.Format{Name: "libsvm", Kind: source.Text, Version: 2, Extensions: []string{".svm", ".libsvm", ".svmlight"}}}
}

func survey(ctx context.Context, f source.File, v format.Surveyor) (*format.Survey, error) {
	found := &format.Vectors{}
	s := &format.Survey{Segments: 1, Empty: true, Vectors: found}
	var blanks int64
	skip := func(cause error) {
		line := format.BrokenLine{Rows: s.Rows, Blanks: blanks}
		if len(s.Broken) < text.MaxListed {
			line.Cause = cause.Error()
		}
		s.Empty, s.Broken = false, append(s.Broken, line)
	}
	return s, eachRow(ctx, f, v.Rules, skip, func(r *row, _ float64) error {
		if r.isBlank() {
			blanks++
			return nil
		}
		s.Rows++
		s.Empty, found.HasQueries = false, found.HasQueries || r.hasQuery
		found.ManyLabels = found.ManyLabels || len(r.labels) != 1
		found.FloatLabels = found.FloatLabels || slices.ContainsFunc(r.labels, func(x float64) bool { return x != math.Trunc(x) || math.Abs(x) > 1<<53 })
		if n := len(r.indices); n > 0 {
			found.HasZero, found.MaxIndex = found.HasZero || r.indices[0] == 0, max(found.MaxIndex, int(r.indices[n-1]))
		}
		return nil
	})
}

// layout is what all the files of a dataset share. It is part of their units' keys.
type layout struct {
	format.Vectors
	Base int
}

// settle decides the layout from all the files, since one may lack the index 0 or the last index by chance.
func settle(files []format.File, r *reading.Rules) (l layout, _ error) {
	withZero := ""
	broken := slices.IndexFunc(files, func(f format.File) bool { return f.Broken != nil })
	if broken >= 0 && !slices.ContainsFunc(files, func(f format.File) bool { return f.Rows > 0 }) {
		return l, source.Errorf(files[broken].Path, "none of its rows can be read, as in %s; check that it is libsvm", files[broken].Broken[0].Cause)
	}
	for _, f := range files {
		v := f.Vectors
		l.MaxIndex, l.HasQueries = max(l.MaxIndex, v.MaxIndex), l.HasQueries || v.HasQueries
		l.ManyLabels, l.FloatLabels = l.ManyLabels || v.ManyLabels, l.FloatLabels || v.FloatLabels
		if v.HasZero {
			withZero = cmp.Or(withZero, f.Path)
		}
	}
	base := r.IndexBase
	if _, f := schema.Find(r.Reference, featuresColumn); f != nil && base == nil {
		base = f.IndexBase
	}
	if _, f := schema.Find(r.Reference, labelColumn); f != nil && len(f.Shape) > 0 {
		l.ManyLabels = true
	}
	switch {
	case base != nil && *base == 1 && withZero != "":
		return l, source.Errorf(withZero, "it has the index 0, but its indices are to start at 1; convert it, and any dataset given to %s, with %s", fault.Option("like"), fault.Option("index_base", 0))
	case base != nil:
		l.Base = *base
	case withZero == "":
		l.Base = 1
	}
	return l, nil
}

func (l layout) schema() *arrow.Schema {
	label := arrow.PrimitiveTypes.Int64
	if l.FloatLabels {
		label = arrow.PrimitiveTypes.Float64
	}
	if l.ManyLabels {
		label = arrow.ListOf(label)
	}
	fields := []arrow.Field{{Name: labelColumn, Type: label}, {Name: featuresColumn, Type: arrow.StructOf(
		arrow.Field{Name: "indices", Type: arrow.ListOf(arrow.PrimitiveTypes.Int32)}, arrow.Field{Name: "values", Type: arrow.ListOf(arrow.PrimitiveTypes.Float64)})}}
	if l.HasQueries {
		fields = append(fields, arrow.Field{Name: queryColumn, Type: arrow.PrimitiveTypes.Int64, Nullable: true})
	}
	return arrow.NewSchema(fields, nil)
}

func units(files []format.File, r *reading.Rules) ([]format.Unit, error) {
	l, err := settle(files, r)
	if err != nil {
		return nil, err
	}
	unit := func(f format.File, r *reading.Rules) (format.Unit, error) {
		if err := f.SetFields(l.schema(), r); err != nil {
			return format.Unit{}, err
		}
		if _, features := schema.Find(f.Fields, featuresColumn); features != nil {
			features.SparseSize, features.IndexBase = max(1, l.MaxIndex+1-l.Base), &l.Base
		}
		u := f.Unit(func(local string) ([]format.Segment, error) {
			f.SetLocal(local)
			read := func(ctx context.Context, _ format.Resources, emit format.Emit) error {
				return l.read(ctx, f.File, r, emit)
			}
			return []format.Segment{{Path: f.Path, Schema: l.schema(), Size: f.Size, Gaps: l.gaps(f), Memory: 8 * format.BatchBytes, Read: read}}, nil
		})
		if u.Recipe = fmt.Sprint(l); l.ManyLabels { // the number of labels stays dynamic, even if all rows agree
			u.Shapes = map[string]schema.Shape{labelColumn: {schema.Dynamic}}
		}
		return u, nil
	}
	return format.EachFile(unit)(files, r)
}

func (l layout) gaps(f format.File) format.Gaps {
	gaps := format.Gaps{Path: f.Path}
	for _, line := range f.Broken {
		if l.ManyLabels {
			line.Rows += line.Blanks
		}
		gaps.Rows = append(gaps.Rows, text.Gap{Rows: line.Rows, Cause: line.Cause})
	}
	return gaps
}

func (l layout) read(ctx context.Context, f source.File, rules *reading.Rules, emit format.Emit) error {
	columns := array.NewRecordBuilder(memory.DefaultAllocator, l.schema())
	defer columns.Release()
	pending := 0
	flush := func(done float64) error {
		batch := columns.NewRecordBatch()
		defer batch.Release()
		pending = 0
		return emit(batch.Columns(), done)
	}
	err := eachRow(ctx, f, rules, func(error) {}, func(r *row, done float64) error {
		if r.isBlank() && !l.ManyLabels {
			return nil
		}
		l.add(columns, r)
		if pending += 16 + 8*len(r.labels) + 12*len(r.indices); pending < format.BatchBytes {
			return nil
		}
		return flush(done)
	})
	if err != nil {
		return err
	}
	return flush(1)
}

func (l layout) add(columns *array.RecordBuilder, r *row) {
	startList := func(b array.Builder) array.Builder {
		b.(*array.ListBuilder).Append(true)
		return b.(*array.ListBuilder).ValueBuilder()
	}
	labels := columns.Field(0)
	if l.ManyLabels {
		labels = startList(labels)
	}
	for _, label := range r.labels {
		if l.FloatLabels {
			labels.(*array.Float64Builder).Append(label)
		} else {
			labels.(*array.Int64Builder).Append(int64(label))
		}
	}
	for i := range r.indices {
		r.indices[i] -= int32(l.Base)
	}
	features := columns.Field(1).(*array.StructBuilder)
	features.Append(true)
	startList(features.FieldBuilder(0)).(*array.Int32Builder).AppendValues(r.indices, nil)
	startList(features.FieldBuilder(1)).(*array.Float64Builder).AppendValues(r.values, nil)
	if r.hasQuery {
		columns.Field(2).(*array.Int64Builder).Append(r.query)
	} else if l.HasQueries {
		columns.Field(2).AppendNull()
	}
}
