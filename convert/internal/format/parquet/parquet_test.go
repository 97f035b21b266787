package parquet

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"encoding/json"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/parquet"
	pqfile "github.com/apache/arrow-go/v18/parquet/file"
	pqschema "github.com/apache/arrow-go/v18/parquet/schema"

	"github.com/flightsrv/flightsrv/convert/internal/format"
	"github.com/flightsrv/flightsrv/convert/internal/reading"
	"github.com/flightsrv/flightsrv/internal/fault"
	"github.com/flightsrv/flightsrv/internal/must"
	"github.com/flightsrv/flightsrv/internal/source"
)

// writeRow returns a file of one row, in which each leaf has "a", and then "b" in the outermost list.
func writeRow(t testing.TB, column pqschema.Node) []byte {
	var file bytes.Buffer
	w := pqfile.NewParquetWriter(&file, must.Get(pqschema.NewGroupNode("schema", parquet.Repetitions.Required, pqschema.FieldList{column}, -1)))
	group := must.Get(w.AppendRowGroupChecked())
	for range w.NumColumns() {
		leaf := must.Get(group.NextColumn()).(*pqfile.ByteArrayColumnChunkWriter)
		def := leaf.Descr().MaxDefinitionLevel()
		must.Get(leaf.WriteBatch([]parquet.ByteArray{[]byte("a"), []byte("b")}, []int16{def, def}, []int16{0, 1}))
	}
	if err := w.Close(); err != nil {
		t.Fatal(err)
	}
	return file.Bytes()
}

// readJSON returns the rows of the first column.
func readJSON(t *testing.T, file []byte) (rows string, _ error) {
	path := filepath.Join(t.TempDir(), "a.parquet")
	if err := os.WriteFile(path, file, 0o666); err != nil {
		t.Fatal(err)
	}
	segments, err := must.Get(unit(format.File{Survey: format.Survey{Segments: 1}}, &reading.Rules{})).Open([]string{path})
	if err != nil {
		return "", err
	}
	err = segments[0].Read(t.Context(), format.Resources{Memory: 1 << 30}, func(columns []arrow.Array, _ float64) error {
		rows += string(must.Get(json.Marshal(columns[0])))
		return nil
	})
	return rows, err
}

func TestOldFormsOfListsAndMaps(t *testing.T) {
	kinds := pqschema.ConvertedTypes
	req, opt, rep := parquet.Repetitions.Required, parquet.Repetitions.Optional, parquet.Repetitions.Repeated
	leaf := func(name string, r parquet.Repetition, kind pqschema.ConvertedType) pqschema.Node {
		return must.Get(pqschema.NewPrimitiveNodeConverted(name, r, parquet.Types.ByteArray, kind, -1, 0, 0, -1))
	}
	text := func(name string, r parquet.Repetition) pqschema.Node { return leaf(name, r, kinds.UTF8) }
	group := func(name string, r parquet.Repetition, kind pqschema.ConvertedType, fields ...pqschema.Node) pqschema.Node {
		return must.Get(pqschema.NewGroupNodeConverted(name, r, fields, kind, -1))
	}
	list := func(inner pqschema.Node) pqschema.Node { return group("x", opt, kinds.List, inner) }
	entries := func() pqschema.Node { return group("map", rep, kinds.MapKeyValue, text("k", req), text("v", opt)) }
	for _, c := range []struct {
		column pqschema.Node
		want   string
	}{
		{text("x", rep), `["a","b"]`},
		{leaf("x", rep, kinds.Enum), `["a","b"]`},
		{list(text("e", rep)), `["a","b"]`},
		{list(group("bag", rep, kinds.None, text("s", opt))), `["a","b"]`},
		{list(group("e", rep, kinds.None, text("s", req), text("t", opt))), `[{"s":"a","t":"a"},{"s":"b","t":"b"}]`},
		{list(group("array", rep, kinds.None, text("s", req))), `[{"s":"a"},{"s":"b"}]`},
		{list(group("x_tuple", rep, kinds.None, text("s", req))), `[{"s":"a"},{"s":"b"}]`},
		{list(group("list", rep, kinds.None, text("s", rep))), `[{"s":["a"]},{"s":["b"]}]`},
		{list(group("array", rep, kinds.List, text("array", rep))), `[["a"],["b"]]`},
		{list(group("array", rep, kinds.List, group("array", rep, kinds.List, text("array", rep)))), `[[["a"]],[["b"]]]`},
		{list(group("array", rep, kinds.List, group("list", rep, kinds.None, text("element", opt)))), `[["a"],["b"]]`},
		{list(group("array", rep, kinds.Map, entries())), `[[{"key":"a","value":"a"}],[{"key":"b","value":"b"}]]`},
		{group("x", opt, kinds.MapKeyValue, entries()), `[{"key":"a","value":"a"},{"key":"b","value":"b"}]`},
	} {
		if got, err := readJSON(t, writeRow(t, c.column)); err != nil || got != "["+c.want+"]" {
			var tree strings.Builder
			pqschema.PrintSchema(c.column, &tree, 2)
			t.Errorf("%sgot %s, %v; want [%s]", &tree, got, err, c.want)
		}
	}
}

// A footer is refused, or gives segments that agree with its survey. The callers turn a panic into an error, as here.
func FuzzFooter(f *testing.F) {
	leaf := must.Get(pqschema.NewPrimitiveNodeConverted("e", parquet.Repetitions.Repeated, parquet.Types.ByteArray, pqschema.ConvertedTypes.Enum, -1, 0, 0, -1))
	file := writeRow(f, must.Get(pqschema.NewGroupNodeConverted("x", parquet.Repetitions.Optional, pqschema.FieldList{leaf}, pqschema.ConvertedTypes.List, -1)))
	end := len(file) - 8
	start := end - int(binary.LittleEndian.Uint32(file[end:]))
	f.Add(file[start:end])
	f.Fuzz(func(t *testing.T, footer []byte) {
		path, reader, rules := filepath.Join(t.TempDir(), "a.parquet"), Reader(), &reading.Rules{}
		data := slices.Concat(file[:start], footer, binary.LittleEndian.AppendUint32(nil, uint32(len(footer))), []byte(magic))
		must.Get(0, os.WriteFile(path, data, 0o666))
		described := source.File{Path: path, Format: &reader.Format, Size: int64(len(data))}
		described.SetLocal(path)
		s, err := format.NewSurveyor(format.NewRegistry(reader), rules).Survey(t.Context(), described)
		if err != nil {
			if !errors.Is(err, fault.Invalid) {
				t.Fatal(err)
			}
			return
		}
		rows := 0
		for _, segment := range must.Get(must.Get(unit(format.File{File: described, Survey: *s}, rules)).Open([]string{path})) {
			err = cmp.Or(err, fault.Invalid.Guard(func() error {
				return segment.Read(t.Context(), format.Resources{Memory: 1 << 30}, func(columns []arrow.Array, _ float64) error {
					rows += columns[0].Len()
					return nil
				})
			}))
		}
		if err == nil && s.Empty != (rows == 0) {
			t.Errorf("%d rows were read, and the survey is %+v", rows, s)
		}
	})
}
