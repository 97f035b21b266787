package convert_test

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"

	"github.com/flightsrv/flightsrv/cache"
	"github.com/flightsrv/flightsrv/convert"
	"github.com/flightsrv/flightsrv/internal/must"
	"github.com/flightsrv/flightsrv/protocol"
)

type everyRow struct{}

func (everyRow) At(i int64) int64           { return i }
func (everyRow) CountBelow(row int64) int64 { return row }

// mapToIndex adds the column "index". Its first piece is of narrower integers, so that it has to be read and rewritten.
func (f fixture) mapToIndex(dataset string) protocol.Description {
	request := protocol.Map{Dataset: dataset, Mapping: protocol.Mapping{Function: protocol.Function{Digest: "index"}, Columns: []string{"n"}, BatchSize: 2}}
	hooks := convert.MapHooks{Choose: func(cache.ID) (convert.Selection, error) { return everyRow{}, nil }}
	hooks.Wait = func(state protocol.MapState) error {
		for _, p := range state.Pieces {
			var rows []string
			for i := range p.Rows {
				rows = append(rows, fmt.Sprintf(`{"index":%d}`, p.First+i))
			}
			field := arrow.Field{Name: "index", Type: arrow.PrimitiveTypes.Int64}
			if p.First == 0 {
				field.Type = arrow.PrimitiveTypes.Int32
			}
			batch, _, err := array.RecordFromJSON(memory.DefaultAllocator, arrow.NewSchema([]arrow.Field{field}, nil), strings.NewReader("["+strings.Join(rows, ",")+"]"))
			reader := must.Get(array.NewRecordReader(must.Get(batch, err).Schema(), []arrow.RecordBatch{batch}))
			report := protocol.PieceReport{Key: p.Key, Digest: "index", Returned: []string{"index"}, Aligned: true}
			must.Get(0, f.converter.Piece(f.Context(), report, reader, ""))
		}
		return nil
	}
	must.Get(f.converter.Map(f.Context(), request, hooks))
	return *must.Get(f.converter.Map(f.Context(), request, hooks)).Dataset
}

func TestAPagedDatasetGrowsAndIsMapped(t *testing.T) {
	f := newFixture(t, "rows/a.csv", "n\n10\n11\n12\n", "rows/b.csv", "n\n13\n14\n")
	c := must.Get(cache.Open(t.Context(), filepath.Join(f.dir, "cache"), cache.Options{}))
	c.SetPaging(cache.Paging{PageRecords: 4, IndexPages: 2}) // which also spills all reused blocks
	f.converter = convert.New(c, 256<<20)
	must.Get(f.warm(convert.Options{}, "rows"))
	f.write("rows/c.csv", "n\n15\n")
	grown := must.Get(f.warm(convert.Options{}, "rows"))
	if got := f.dump(grown); got != "n:int64=10|11|12|13|14|15" || grown.Reused != 2 {
		t.Fatalf("%d files were reused for %s", grown.Reused, got)
	}

	mapped := f.mapToIndex(grown.ID)
	added := protocol.Description{Columns: mapped.Columns[1:], FileURLs: mapped.Groups[1].FileURLs}
	if got := f.dump(added); got != "index:int64=0|1|2|3|4|5" || !slices.Equal(mapped.Groups[0].FileURLs, grown.FileURLs) {
		t.Errorf("the map gave %s, in %+v", got, mapped.Groups)
	}
	if manifest := must.Get(os.ReadFile(filepath.Join(c.Location(), "manifests", mapped.ID+".json"))); !strings.HasPrefix(string(manifest), `{"format":3,`) {
		t.Errorf("its manifest is %s", manifest)
	}
	if found := must.Get(c.Verify(t.Context(), "", nil)); len(found.Damage) > 0 || found.Datasets != 3 {
		t.Errorf("verify gave %+v", found)
	}
}
