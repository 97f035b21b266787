package convert_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"image"
	"image/png"
	"math/rand/v2"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"
	"github.com/apache/arrow-go/v18/parquet"
	"github.com/apache/arrow-go/v18/parquet/compress"
	"github.com/apache/arrow-go/v18/parquet/pqarrow"

	"github.com/flightsrv/flightsrv/cache"
	"github.com/flightsrv/flightsrv/convert"
	"github.com/flightsrv/flightsrv/internal/column/vector"
	"github.com/flightsrv/flightsrv/internal/must"
	"github.com/flightsrv/flightsrv/protocol"
)

// converterWith returns a converter with an empty cache, as on a machine with that many cores.
func converterWith(t *testing.T, cores int, budget int64) *convert.Converter {
	before := runtime.GOMAXPROCS(cores)
	t.Cleanup(func() { runtime.GOMAXPROCS(before) })
	return convert.New(must.Get(cache.Open(t.Context(), t.TempDir(), cache.Options{})), budget)
}

func batchOf(columns ...arrow.Array) arrow.RecordBatch {
	var fields []arrow.Field
	for i, c := range columns {
		fields = append(fields, arrow.Field{Name: fmt.Sprint("c", i), Type: c.DataType(), Nullable: true})
	}
	return array.NewRecordBatch(arrow.NewSchema(fields, nil), columns, int64(columns[0].Len()))
}

func upload(t *testing.T, c *convert.Converter, batch arrow.RecordBatch, o convert.Options) (protocol.Description, error) {
	return c.Batches(t.Context(), must.Get(array.NewRecordReader(batch.Schema(), []arrow.RecordBatch{batch})), o)
}

func stringsOf(n int, value func(row int) string) arrow.Array {
	b := array.NewStringBuilder(memory.DefaultAllocator)
	for row := range n {
		b.Append(value(row))
	}
	return b.NewArray()
}

// meetingColumn has one value. It is read once to be weighed, and then to be copied, which calls meet.
type meetingColumn struct {
	*array.BinaryView
	reads int
	meet  func()
}

func (c *meetingColumn) ValueString(i int) string {
	if c.reads++; c.reads == 2 {
		c.meet()
	}
	return c.BinaryView.ValueString(i)
}

func TestOneUploadKeepsEightWorkersBusyAtOnce(t *testing.T) {
	const cores = 8
	met, end := context.WithTimeout(t.Context(), time.Minute) // only a failure waits for this
	defer end()
	var waiting atomic.Int32
	meet := func() {
		if waiting.Add(1) == cores {
			end()
		}
		<-met.Done()
	}
	columns := make([]arrow.Array, cores)
	for i := range columns {
		b := array.NewBinaryViewBuilder(memory.DefaultAllocator)
		b.Append(make([]byte, 512<<10))
		columns[i] = &meetingColumn{BinaryView: b.NewBinaryViewArray(), meet: meet}
	}
	if _, err := upload(t, converterWith(t, cores, 1<<30), batchOf(columns...), convert.Options{}); err != nil || !errors.Is(met.Err(), context.Canceled) {
		t.Errorf("the workers did not all meet: %v, %v", met.Err(), err)
	}
}

func TestOneRowGroupAndOneUploadGiveOneIDWithAnyResources(t *testing.T) {
	const rows = 12_000 // of about 1 KB, so more than a block
	r := rand.New(rand.NewPCG(1, 2))
	numbers, photos := array.NewInt16Builder(memory.DefaultAllocator), array.NewBinaryBuilder(memory.DefaultAllocator, arrow.BinaryTypes.Binary)
	for row := range rows {
		numbers.AppendValues([]int16{int16(r.Int32())}, []bool{r.IntN(9) > 0})
		if row%1000 >= 10 {
			photos.AppendNull()
			continue
		}
		var file bytes.Buffer
		photo := image.NewRGBA(image.Rect(0, 0, 2+r.IntN(9), 3))
		_, _ = rand.NewChaCha8([32]byte{byte(r.Int())}).Read(photo.Pix)
		must.Get(0, png.Encode(&file, photo))
		photos.Append(file.Bytes())
	}
	text := stringsOf(rows, func(int) string { return strings.Repeat(fmt.Sprint("é", r.Int()), r.IntN(90)) })
	batch := batchOf(numbers.NewArray(), text, photos.NewArray())
	path := filepath.Join(t.TempDir(), "a.parquet")
	properties := parquet.NewWriterProperties(parquet.WithCompression(compress.Codecs.Snappy))
	must.Get(0, pqarrow.WriteTable(array.NewTableFromRecords(batch.Schema(), []arrow.RecordBatch{batch}), must.Get(os.Create(path)), rows, properties, pqarrow.DefaultWriterProps()))

	for _, compression := range []string{"none", "zstd"} {
		o, ids := convert.Options{Compression: compression, Reading: protocol.Reading{Decode: protocol.Decodings{"c2"}}}, make(map[string]bool)
		for cores, budget := range map[int]int64{1: 1 << 30, 5: 32 << 20, 8: 1 << 30} {
			ids[must.Get(converterWith(t, cores, budget).Files(t.Context(), []string{path}, o)).ID] = true
			ids[must.Get(upload(t, converterWith(t, cores, budget), batch, o)).ID] = true
		}
		if len(ids) != 1 {
			t.Errorf("with compression %s, the ids are %v", compression, ids)
		}
	}
}

func TestTheFirstBadRowIsNamedWithAnyNumberOfCores(t *testing.T) {
	const rows = 200_000
	tooLargeAt := func(row int) arrow.Array {
		b, values := array.NewInt64Builder(memory.DefaultAllocator), make([]int64, rows)
		values[row] = 1 << 40
		b.AppendValues(values, nil)
		return b.NewArray()
	}
	cutAt := func(bad int) arrow.Array { // the halves of a character are valid only together
		return stringsOf(rows, func(row int) string { return []string{"é", "\xc3", "\xa9", "é"}[min(max(row-bad+1, 0), 3)] })
	}
	for _, c := range []struct {
		batch arrow.RecordBatch
		types map[string]string
		want  string
	}{
		{batchOf(tooLargeAt(9), tooLargeAt(7), tooLargeAt(7)), map[string]string{"c0": "int32", "c1": "int32", "c2": "int32"}, "c1 7"},
		{batchOf(cutAt(rows), cutAt(150_000)), nil, "c1 150000"},
	} {
		for _, cores := range []int{1, 8} {
			_, err := upload(t, converterWith(t, cores, 1<<30), c.batch, convert.Options{Reading: protocol.Reading{Types: c.types}})
			if bad, ok := errors.AsType[*vector.RowError](err); !ok || fmt.Sprint(bad.Column, " ", bad.Row) != c.want {
				t.Errorf("on %d cores, got %v; want %s", cores, err, c.want)
			}
		}
	}
}
