// Package webdataset reads tars in which the files that share a name are one row.
package webdataset

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"path"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/flightsrv/flightsrv/convert/internal/cells"
	"github.com/flightsrv/flightsrv/convert/internal/format"
	"github.com/flightsrv/flightsrv/convert/internal/format/npy"
	"github.com/flightsrv/flightsrv/convert/internal/format/npy/npyfile"
	"github.com/flightsrv/flightsrv/convert/internal/format/text"
	"github.com/flightsrv/flightsrv/convert/internal/format/text/build"
	"github.com/flightsrv/flightsrv/convert/internal/reading"
	"github.com/flightsrv/flightsrv/internal/source"
	"github.com/flightsrv/flightsrv/schema"
)

// KeyColumn holds the name that the files of a row share.
const KeyColumn = "__key__"

// Reader returns the format's reader.
func Reader() format.Reader {
	return format.Reader{Survey: survey, Unit: unit,
		Format: source.Format{Name: "tar", Kind: source.Archive, Version: 2, Alias: "webdataset",
			Extensions: []string{".tar", ".tgz", ".tbz2", ".tbz", ".txz", ".tzst"}}}
}

// The kinds of member, by their last extension. All others are bytes.
const (
	labelMember = iota + 1
	jsonMember
	textMember
	arrayMember
)

func memberKind(column string) int {
	switch strings.TrimPrefix(path.Ext("."+column), ".") {
	case "cls", "cls2", "class", "index", "inx", "id":
		return labelMember
	case "json", "jsn":
		return jsonMember
	case "txt", "text", "transcript":
		return textMember
	case "npy":
		return arrayMember
	}
	return 0
}

// json returns a JSON member or a label as JSON. A label such as 12 or 007 is an integer, and any other is a string.
func (m member) json(r *reading.Rules) (string, error) {
	data, err := m.bytes()
	value := strings.TrimSpace(strings.TrimPrefix(string(data), "\ufeff"))
	if err == nil && !utf8.ValidString(value) {
		err = errors.New("it is not UTF-8; correct it")
	}
	if err != nil || memberKind(m.column) != labelMember {
		return value, err
	}
	if n, err := strconv.ParseInt(value, 10, 64); err == nil && r.TypeOf(m.column) != schema.String {
		return strconv.FormatInt(n, 10), nil
	}
	data, err = json.Marshal(value)
	return string(data), err
}

func survey(ctx context.Context, f source.File, v format.Surveyor) (*format.Survey, error) {
	found := contents{formats: v.Readers.Formats, firstMembers: make(map[string]string), examples: make(map[[2]string]string)}
	s, err := surveySamples(ctx, f, v.Rules, &found)
	if err != nil {
		return nil, err
	}
	return s, found.check(f.Path, v.Rules.Reading)
}

func surveySamples(ctx context.Context, f source.File, r *reading.Rules, found *contents) (*format.Survey, error) {
	s := &format.Survey{Segments: 1, Text: &text.Survey{}, Cells: make(map[string]cells.Encoding)}
	seen := make(map[string]bool)
	return s, eachMember(ctx, f, func(m member, _ float64) error {
		if found.add(m); m.startsRow {
			s.Text.Rows++
		}
		if !r.Keeps(m.column) {
			return nil
		}
		if !seen[m.column] {
			if seen[m.column], s.Members = true, append(s.Members, m.column); len(seen) > schema.MaxColumns {
				return schema.ErrManyColumns
			}
		}
		switch memberKind(m.column) {
		case labelMember, jsonMember:
			value, err := m.json(r)
			if err != nil {
				return err
			}
			return s.Text.Row.ObserveMember(r, m.column, value, s.Text.Rows-1)
		case arrayMember:
			h, err := npyfile.ReadHeader(m)
			if err != nil {
				return err
			}
			// A member that does not fit the first is refused when it is decoded.
			e, known := s.Cells[m.column]
			if dtype := h.Fields[0].Type.DType; !known {
				e = npy.Encoding(h)
			} else if h.Bytes > 0 {
				e.DType = cmp.Or(schema.Wider(e.DType, dtype), e.DType)
			}
			s.Cells[m.column] = e
		}
		return nil
	})
}

func unit(f format.File, r *reading.Rules) (_ format.Unit, err error) {
	fields := []arrow.Field{{Name: KeyColumn, Type: arrow.BinaryTypes.String}}
	for _, column := range f.Members {
		field := arrow.Field{Name: column, Type: arrow.BinaryTypes.Binary, Nullable: true}
		if settled, ok := f.Table.Schema.FieldsByName(column); ok {
			field = settled[0]
		} else if memberKind(column) == textMember {
			field.Type = arrow.BinaryTypes.String
		}
		fields = append(fields, field)
	}
	all := arrow.NewSchema(fields, nil)
	if f.Empty = f.Text.Rows == 0; !f.Empty {
		f.Fields, err = format.Fields(all, r)
	}
	return f.Unit(func(local string) ([]format.Segment, error) {
		f.SetLocal(local)
		read := func(ctx context.Context, _ format.Resources, emit format.Emit) error {
			return readTar(ctx, f.File, all, r, emit)
		}
		return []format.Segment{{Path: f.Path, Schema: all, Size: f.Size, Memory: 8 * format.BatchBytes, Read: read}}, nil
	}), err
}

func readTar(ctx context.Context, f source.File, all *arrow.Schema, r *reading.Rules, emit format.Emit) error {
	columns := make([]*build.ColumnBuilder, all.NumFields())
	for i, field := range all.Fields() {
		columns[i] = build.New(field.Type, field.Name, r)
	}
	endRow := func(done float64, isLast bool) error {
		pending := 0
		for _, column := range columns {
			if column.Len() < columns[0].Len() {
				column.AppendNull()
			}
			pending += column.Size()
		}
		if pending < format.BatchBytes && !isLast {
			return nil
		}
		return build.Emit(columns, func(arrays []arrow.Array) error { return emit(arrays, done) })
	}
	err := eachMember(ctx, f, func(m member, done float64) error {
		if m.startsRow {
			if err := endRow(done, false); err != nil {
				return emitError{err}
			}
			columns[0].AppendBytes([]byte(m.key))
		}
		indexes := all.FieldIndices(m.column)
		if len(indexes) == 0 {
			return nil
		}
		if kind := memberKind(m.column); kind == labelMember || kind == jsonMember {
			value, err := m.json(r)
			return cmp.Or(err, columns[indexes[0]].Append(value))
		}
		data, err := m.bytes()
		columns[indexes[0]].AppendBytes(data)
		return err
	})
	if err != nil {
		return err
	}
	return endRow(1, true)
}
