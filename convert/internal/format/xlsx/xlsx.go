// Package xlsx reads the table in a sheet of an Excel workbook.
package xlsx

import (
	"context"
	"errors"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/flightsrv/flightsrv/convert/internal/format"
	"github.com/flightsrv/flightsrv/convert/internal/reading"
	"github.com/flightsrv/flightsrv/internal/source"
)

// expansion is about how many times its file's size a sheet's cells take in memory.
const expansion = 30

// Reader returns the format's reader.
func Reader() format.Reader {
	return format.Reader{Survey: survey, Unit: unit,
		Format:  source.Format{Name: "xlsx", Kind: source.Table, Version: 2, Extensions: []string{".xlsx", ".xlsm"}},
		Options: []string{"sheet", "skip", "skip_after_header", "skip_footer", "header", "column_names", "null", "decimal", "dates", "keep_empty_rows"}}
}

// OthersReader returns a reader that only says what to do with other spreadsheets.
func OthersReader() format.Reader {
	return format.Reader{
		Format: source.Format{Name: "spreadsheet", Kind: source.Table, WeakExtensions: []string{".xls", ".xlsb", ".ods"}},
		Survey: func(context.Context, source.File, format.Surveyor) (*format.Survey, error) {
			return nil, errors.New("only .xlsx and .xlsm workbooks are read; save it as .xlsx, or convert the DataFrame that pandas.read_excel gives")
		},
	}
}

func survey(ctx context.Context, f source.File, v format.Surveyor) (*format.Survey, error) {
	t, err := readTable(ctx, f.Local(), v.Rules)
	if err != nil {
		return nil, err
	}
	s := &format.Survey{Segments: 1, Empty: len(t.rows) == 0}
	return s, s.SetFields(t.schema, v.Rules)
}

func unit(f format.File, r *reading.Rules) (format.Unit, error) {
	fields := make([]arrow.Field, len(f.Fields))
	for i, field := range f.Fields {
		fields[i] = arrow.Field{Name: field.Name, Type: field.DType.Arrow(), Nullable: true}
	}
	return f.Unit(func(local string) ([]format.Segment, error) {
		read := func(ctx context.Context, _ format.Resources, emit format.Emit) error {
			t, err := readTable(ctx, local, r)
			if err != nil {
				return err
			}
			return t.emit(emit)
		}
		return []format.Segment{{Path: f.Path, Schema: arrow.NewSchema(fields, nil), Size: f.Size, Memory: expansion * f.Size, Read: read}}, nil
	}), nil
}
