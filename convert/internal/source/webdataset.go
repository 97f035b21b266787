package source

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
	"github.com/flightsrv/flightsrv/convert/internal/format/npy/npyfile"
	"github.com/flightsrv/flightsrv/convert/internal/format/text"
	"github.com/flightsrv/flightsrv/convert/internal/reading"
	"github.com/flightsrv/flightsrv/internal/source/discover"
	"github.com/flightsrv/flightsrv/schema"
)

const keyColumn = "__key__"

// What the last extension of a member says that it holds. All others are bytes.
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
		err = errors.New("it is not UTF-8; mend it")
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

// surveyTar reads a tar as a WebDataset, unless all that it holds is one table.
func (v Surveyor) surveyTar(ctx context.Context, f File) (*Survey, error) {
	var contents tarContents
	s, err := surveySamples(ctx, f, v.Rules, &contents)
	if err != nil {
		return nil, err
	}
	if f.Format, err = contents.format(v.Rules); err != nil || f.Format == discover.Tar {
		return s, err
	}
	s = &Survey{IsTable: true}
	s.Text, err = v.Scan(ctx, f.Local, syntaxes[f.Format], func(int64) {})
	return s, err
}

func surveySamples(ctx context.Context, f File, r *reading.Rules, contents *tarContents) (*Survey, error) {
	s := &Survey{Segments: 1, Text: &text.Survey{}, Cells: make(map[string]cells.Encoding)}
	seen := make(map[string]bool)
	return s, eachMember(ctx, f, func(m member, _ float64) error {
		if contents.note(m); m.startsRow {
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
			return s.Text.Row.NoteMember(r, m.column, value, s.Text.Rows-1)
		case arrayMember:
			h, err := npyfile.ReadHeader(m)
			if err != nil {
				return err
			}
			// A member that does not fit the first is refused when it is decoded.
			e, known := s.Cells[m.column]
			if dtype := h.Fields[0].Type.DType; !known {
				e = arrayCells(h)
			} else if h.Bytes > 0 {
				e.DType = cmp.Or(schema.Wider(e.DType, dtype), e.DType)
			}
			s.Cells[m.column] = e
		}
		return nil
	})
}

func (p *Planner) planTar(u *Unit, s *Survey, t *text.Table) (err error) {
	fields := []arrow.Field{{Name: keyColumn, Type: arrow.BinaryTypes.String}}
	for _, column := range s.Members {
		field := arrow.Field{Name: column, Type: arrow.BinaryTypes.Binary, Nullable: true}
		if settled, ok := t.Schema.FieldsByName(column); ok {
			field = settled[0]
		} else if memberKind(column) == textMember {
			field.Type = arrow.BinaryTypes.String
		}
		fields = append(fields, field)
	}
	f, all := p.Files[u.Files[0]], arrow.NewSchema(fields, nil)
	u.Open = func(locals []string) ([]Segment, error) {
		f.Local = locals[0]
		read := func(ctx context.Context, _ Room, emit Emit) error { return readTar(ctx, f, all, p.Rules, emit) }
		return []Segment{{Path: f.Path, Schema: all, Size: f.Size, Memory: 8 * batchBytes, Read: read}}, nil
	}
	if u.Cells, u.isEmpty = s.Cells, t.Survey.Rows == 0; !u.isEmpty {
		u.Fields, err = fieldsOf(all, p.Rules)
	}
	return err
}

func readTar(ctx context.Context, f File, all *arrow.Schema, r *reading.Rules, emit Emit) error {
	columns := make([]*text.Value, all.NumFields())
	for i, field := range all.Fields() {
		columns[i] = text.NewValue(field.Type, field.Name, r)
	}
	endRow := func(done float64, isLast bool) error {
		pending := 0
		for _, column := range columns {
			if column.Len() < columns[0].Len() {
				column.AppendNull()
			}
			pending += column.Size()
		}
		if pending < batchBytes && !isLast {
			return nil
		}
		return text.Emit(columns, func(arrays []arrow.Array) error { return emit(arrays, done) })
	}
	err := eachMember(ctx, f, func(m member, done float64) error {
		if m.startsRow {
			if err := endRow(done, false); err != nil {
				return emitted{err}
			}
			columns[0].AppendBytes([]byte(m.key))
		}
		places := all.FieldIndices(m.column)
		if len(places) == 0 {
			return nil
		}
		if kind := memberKind(m.column); kind == labelMember || kind == jsonMember {
			value, err := m.json(r)
			return cmp.Or(err, columns[places[0]].Append(value))
		}
		data, err := m.bytes()
		columns[places[0]].AppendBytes(data)
		return err
	})
	if err != nil {
		return err
	}
	return endRow(1, true)
}
