package gather_test

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"runtime"
	"slices"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/ipc"
	"golang.org/x/sync/errgroup"

	"github.com/flightsrv/flightsrv/internal/column/columntest"
	"github.com/flightsrv/flightsrv/internal/column/vector"
	"github.com/flightsrv/flightsrv/internal/fault"
	"github.com/flightsrv/flightsrv/internal/part"
	"github.com/flightsrv/flightsrv/internal/part/gather"
	"github.com/flightsrv/flightsrv/internal/wire/flightdata"
	"github.com/flightsrv/flightsrv/schema"
)

// dataset is an open part.
type dataset struct {
	columntest.Part
	blocks [][]part.Chunk
	chosen []int
}

// open reads a part in place, or through copies if it is compressed.
func open(tb testing.TB, p columntest.Part) dataset {
	tb.Helper()
	d := dataset{Part: p}
	for i := range p.Fields {
		d.chosen = append(d.chosen, i)
	}
	r, err := part.NewReader(p.Layout, p.Info, p.Data)
	for block := range p.Info.Blocks {
		if p.Info.Compression != part.None {
			var out bytes.Buffer
			columntest.Check(tb, part.WriteCopy(&out, p.Layout, p.Info, block, p.ReadRange))
			r, err = part.OpenCopy(p.Layout, p.Info, block, out.Bytes())
			block = 0
		}
		columntest.Check(tb, err)
		chunks, err := r.Chunks(block)
		columntest.Check(tb, err)
		d.blocks = append(d.blocks, chunks)
	}
	return d
}

func (d dataset) rows(indexes []int) gather.Rows {
	rows, blockRows := gather.Rows{Blocks: d.blocks}, int(d.Info.Blocks[0].Rows)
	for _, i := range indexes {
		rows.Picks = append(rows.Picks, gather.Pick{Block: int32(i / blockRows), Row: int32(i % blockRows)})
	}
	return rows
}

// randomRows returns n indexes, with repeats and with some consecutive runs.
func (d dataset) randomRows(r *rand.Rand, n int) []int {
	indexes := make([]int, n)
	for i := range indexes {
		if indexes[i] = r.IntN(int(d.Info.Rows)); i > 0 && r.IntN(3) == 0 {
			indexes[i] = (indexes[i-1] + 1) % int(d.Info.Rows)
		}
	}
	return indexes
}

// bulk fills a Bulk with the rows, all blocks at once.
func (d dataset) bulk(indexes []int) (*gather.Bulk, error) {
	b := gather.NewBulk(d.Fields, d.chosen, d.Layout)
	b.SetRows(d.rows(indexes).Picks, len(d.blocks), make([]byte, b.RowBytes()*len(indexes)))
	var group errgroup.Group
	for block, chunks := range d.blocks {
		group.Go(func() error { return b.Fill(block, chunks) })
	}
	return b, group.Wait()
}

// records returns the records of all columns that can be in one, and a Records for those that are chosen.
func (d dataset) records() (*gather.Records, []byte, error) {
	var fields []int
	for i, f := range d.Fields {
		if gather.RecordWidth(f) > 0 {
			fields = append(fields, i)
		}
	}
	layout, out := gather.NewRecordLayout(d.Fields, fields, d.Layout), new(bytes.Buffer)
	for block := 0; block < len(d.blocks) && fields != nil; block++ {
		if err := layout.Write(out, d.blocks[block], int(d.Info.Blocks[block].Rows)); err != nil {
			return nil, nil, err
		}
	}
	return gather.NewRecords(layout, d.chosen), out.Bytes(), nil
}

// gatherer reuses its memory from batch to batch, as a stream does.
type gatherer struct {
	fields  []schema.Field
	locator *gather.Locator
	message gather.Message
	body    []byte
}

func (d dataset) gatherer() *gatherer {
	g := &gatherer{locator: gather.NewLocator(d.Fields, d.chosen, d.Layout)}
	for _, i := range d.chosen {
		g.fields = append(g.fields, d.Fields[i])
	}
	return g
}

// generalGatherer has the same output, but its Locator is given fields that suit no fast path.
func (d dataset) generalGatherer() *gatherer {
	g, fields := d.gatherer(), schema.Clone(d.Fields)
	for i := range fields {
		fields[i].Tensor, fields[i].Nulls = false, 1
	}
	g.locator = gather.NewLocator(fields, d.chosen, d.Layout)
	return g
}

func (g *gatherer) fill(rows gather.Rows) error {
	vectors, err := g.locator.Locate(rows)
	if err != nil {
		return err
	}
	size := g.message.Prepare(g.fields, vectors, math.MaxInt32)
	g.body = slices.Grow(g.body[:0], size)[:size]
	return errors.Join(g.message.Fill(g.body), g.locator.Err())
}

// gather returns a copy of the body. It dirties the memory first, to show any byte that Fill leaves unwritten.
func (g *gatherer) gather(t *testing.T, rows gather.Rows) []byte {
	t.Helper()
	g.body = bytes.Repeat([]byte{byte(len(g.body)/64) | 1}, max(cap(g.body), 1<<12))
	columntest.Check(t, g.fill(rows))
	return slices.Clone(g.body)
}

// decode reads the last batch with the Arrow library.
func (g *gatherer) decode(t *testing.T) arrow.RecordBatch {
	t.Helper()
	var stream []byte
	for _, header := range [][]byte{flightdata.SchemaHeader(schema.Wire("id", g.fields)), g.message.Header()} {
		stream = append(binary.LittleEndian.AppendUint64(stream, uint64(len(header))<<32|0xffffffff), header...)
	}
	r, err := ipc.NewReader(bytes.NewReader(append(stream, g.body...)))
	columntest.Check(t, err)
	record, err := r.Read()
	columntest.Check(t, err)
	return record
}

// checkEveryPath gathers batches in each way, and compares them with each other and with the table.
func checkEveryPath(t *testing.T, r *rand.Rand, table columntest.Table, d dataset, batchSizes ...int) {
	t.Helper()
	var batches [][]int
	for _, n := range batchSizes {
		batches = append(batches, d.randomRows(r, n))
	}
	transposer, records, err := d.records()
	columntest.Check(t, err)
	bulk, err := d.bulk(slices.Concat(batches...))
	columntest.Check(t, err)
	fast, general, first := d.gatherer(), d.generalGatherer(), 0
	for _, indexes := range batches {
		rows, want := d.rows(indexes), table.Take(indexes)
		body := fast.gather(t, rows)
		for i, column := range fast.decode(t).Columns() {
			columntest.Equal(t, fast.fields[i], columntest.FromArrow(fast.fields[i], column), want.Columns[d.chosen[i]])
		}
		if !bytes.Equal(general.gather(t, rows), body) || !bytes.Equal(general.message.Header(), fast.message.Header()) {
			t.Fatal("the general path gives other bytes")
		}
		rows.Bulk, first = bulk.Batch(first, rows), first+len(indexes)
		if !bytes.Equal(fast.gather(t, rows), body) {
			t.Fatal("the bulk gather gives other bytes")
		}
		var numbers []int64
		for _, index := range indexes {
			numbers = append(numbers, int64(index))
		}
		transposer.Gather(gather.RecordRows{Records: [][]byte{records}, Rows: numbers}, bytes.Repeat([]byte{0xa5}, transposer.Bytes(len(numbers))))
		if rows.Bulk, rows.Records = nil, transposer; !bytes.Equal(fast.gather(t, rows), body) || !bytes.Equal(general.message.Header(), fast.message.Header()) {
			t.Fatal("records give other bytes")
		}
		checkPresentValues(t, fast.locator, rows)
	}
}

// checkPresentValues compares what a transform would load from records and from columns.
func checkPresentValues(t *testing.T, l *gather.Locator, rows gather.Rows) {
	t.Helper()
	var loaded [2][]byte
	for i := range loaded {
		vectors, err := l.Locate(rows)
		columntest.Check(t, err)
		for _, v := range vectors {
			if v.Kind == vector.Fixed && v.Present()*v.Width > 0 {
				values := make([]byte, v.Present()*v.Width)
				v.LoadAt(values, 0)
				loaded[i] = append(loaded[i], values...)
			}
		}
		rows.Records = nil
	}
	if !bytes.Equal(loaded[0], loaded[1]) {
		t.Fatal("records give other values without their nulls")
	}
}

func TestEveryPathGathersTheRowsThatWereWritten(t *testing.T) {
	columntest.Seeds(t, 200, func(t *testing.T, r *rand.Rand) {
		table := columntest.Random(r, 6, 1+r.IntN(150))
		d := open(t, table.Write(t, 10+r.IntN(140), []part.Compression{part.None, part.Zstd}[r.IntN(2)]))
		d.chosen = r.Perm(6)[:3+r.IntN(4)]
		checkEveryPath(t, r, table, d, 1+r.IntN(100), 1, 1+r.IntN(100))
	})
}

// Wide records are gathered in several bands, and have several bytes of validity bits.
func TestRandomTablesOfScalars(t *testing.T) {
	columntest.Seeds(t, 40, func(t *testing.T, r *rand.Rand) {
		var table columntest.Table
		rows, columns, dtypes := 1+r.IntN(200), 1+r.IntN(200), columntest.DTypes()
		for i := range columns {
			dtype, nulls := dtypes[r.IntN(len(dtypes))], []float64{0, 0, 0.02, 0.5, 1}[r.IntN(5)]
			table.Add(columntest.Field(fmt.Sprint(i), dtype, 0), rows, func(int) any {
				if r.Float64() < nulls {
					return nil
				}
				return columntest.Element(r, dtype)
			})
		}
		d := open(t, table.Write(t, 30+r.IntN(140), part.None))
		d.chosen = r.Perm(columns)[:1+r.IntN(columns)]
		checkEveryPath(t, r, table, d, 1+r.IntN(70), 8, 1+r.IntN(70))
	})
}

func TestEveryDTypeAsAScalarAndInShortArrays(t *testing.T) {
	const rows = 70
	r := rand.New(rand.NewPCG(1, 0))
	var table columntest.Table
	for _, dtype := range columntest.DTypes() {
		element := func() any { return columntest.Element(r, dtype) }
		table.Add(columntest.Field(string(dtype), dtype, 0), rows, func(int) any { return element() })
		for _, n := range []int{1, 2, 3} {
			table.Add(columntest.Field(fmt.Sprint(dtype, n), dtype, 1), rows, func(int) any { return columntest.List(n, element) })
		}
	}
	checkEveryPath(t, r, table, open(t, table.Write(t, 30, part.None)), 90, 9)
}

// Only large blocks have several pages, and only large batches are filled in pieces on several cores.
func TestLargeBlocksAndBatches(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(4))
	r := rand.New(rand.NewPCG(1, 0))
	element := func(dtype schema.DType) func() any { return func() any { return columntest.Element(r, dtype) } }
	var narrow, wide columntest.Table
	for _, dtype := range []schema.DType{"int64", "float32", "timestamp[s]"} {
		narrow.Add(columntest.Field(string(dtype), dtype, 0), 110_000, func(int) any { return element(dtype)() })
	}
	narrow.Add(columntest.Field("nullable", "int64", 0), 110_000, func(int) any { return []any{nil, element("int64")()}[min(r.IntN(20), 1)] })
	wide.Add(columntest.Field("tensor", "float64", 1), 2000, func(int) any { return columntest.List(40, element("float64")) })
	wide.Add(columntest.Field("ragged", "decimal256(50, 5)", 1), 2000, func(int) any { return columntest.List(r.IntN(30), element("decimal256(50, 5)")) })
	wide.Add(columntest.Field("text", "binary", 0), 2000, func(row int) any {
		return []any{nil, bytes.Repeat(element("int64")().([]byte), r.IntN(900))}[min(row%5, 1)]
	})
	for _, c := range []struct {
		table columntest.Table
		batch int
	}{{narrow, 12_000}, {wide, 1500}} {
		d := open(t, c.table.Write(t, c.table.Rows()*19/20, part.None))
		for leaf := range d.blocks[0] {
			if d.blocks[0][leaf].Pages() < 2 {
				t.Fatalf("leaf %d has one page", leaf)
			}
		}
		checkEveryPath(t, r, c.table, d, c.batch, 50)
	}
}

func TestValuesLoadInPiecesConcurrently(t *testing.T) {
	columntest.Seeds(t, 60, func(t *testing.T, r *rand.Rand) {
		d := open(t, columntest.Random(r, 5, 60).Write(t, 25, part.None))
		locator := d.gatherer().locator
		for range 2 {
			vectors, err := locator.Locate(d.rows(d.randomRows(r, 40)))
			columntest.Check(t, err)
			for _, v := range vectors {
				for _, path := range v.Paths() {
					checkPieces(t, path[len(path)-1], 1+r.IntN(30))
				}
			}
		}
	})
}

func checkPieces(t *testing.T, leaf *vector.Vector, values int) {
	t.Helper()
	size, step := leaf.Lengths.Total+leaf.Present()*leaf.Width, values*max(leaf.Width, 1)
	got, want := make([]byte, size), make([]byte, size)
	var group errgroup.Group
	for from := 0; from < size; from += step {
		group.Go(func() error { leaf.LoadAt(got[from:min(from+step, size)], from); return nil })
	}
	columntest.Check(t, group.Wait())
	if leaf.LoadAt(want, 0); !bytes.Equal(got, want) {
		t.Fatalf("in pieces of %d: got %x, want %x", step, got, want)
	}
}

// The gatherers race to verify each page for the first time.
func TestConcurrentGathersFromOnePart(t *testing.T) {
	columntest.Seeds(t, 10, func(t *testing.T, r *rand.Rand) {
		p := columntest.Random(r, 8, 200).Write(t, 20, part.None)
		alone := open(t, p)
		reader, err := part.NewReader(p.Layout, p.Info, p.Data)
		columntest.Check(t, err)
		var group errgroup.Group
		start := make(chan struct{})
		for range 6 {
			indexes := alone.randomRows(r, 100)
			want := alone.gatherer().gather(t, alone.rows(indexes))
			group.Go(func() (err error) {
				<-start
				g, rows := alone.gatherer(), alone.rows(indexes)
				rows.Blocks = make([][]part.Chunk, len(p.Info.Blocks))
				for block := range rows.Blocks {
					if rows.Blocks[block], err = reader.Chunks(block); err != nil {
						return err
					}
				}
				if err = g.fill(rows); err == nil && !bytes.Equal(g.body, want) {
					err = errors.New("the bytes differ")
				}
				return err
			})
		}
		close(start)
		columntest.Check(t, group.Wait())
	})
}

func integers(rows int, value func(row int) any, rank int) columntest.Table {
	var table columntest.Table
	table.Add(columntest.Field("x", "int64", rank), rows, value)
	return table
}

func zero() any { return make([]byte, 8) }

func TestEveryPathReportsADamagedPage(t *testing.T) {
	for name, table := range map[string]columntest.Table{
		"narrow":  integers(9, func(int) any { return zero() }, 0),
		"uniform": integers(9, func(int) any { return columntest.List(3, zero) }, 1),
		"general": integers(9, func(row int) any { return columntest.List(row, zero) }, 1),
	} {
		d := open(t, table.Write(t, 5, part.None))
		d.Data[40] ^= 1
		g := d.gatherer()
		if err := g.fill(d.rows([]int{7, 1})); !errors.Is(err, fault.Damaged) {
			t.Errorf("%s: %v", name, err)
		}
		if err := g.fill(d.rows([]int{7})); err != nil {
			t.Errorf("%s, from the intact block: %v", name, err)
		}
		if _, err := d.bulk([]int{7, 1}); name == "narrow" && !errors.Is(err, fault.Damaged) {
			t.Errorf("in bulk: %v", err)
		}
		if _, _, err := d.records(); name == "narrow" && !errors.Is(err, fault.Damaged) {
			t.Errorf("as records: %v", err)
		}
	}
}

func TestColumnOffsets(t *testing.T) {
	table := integers(3, func(row int) any { return columntest.List(row, zero) }, 1)
	table.Add(columntest.Field("nullable", "int64", 0), 3, func(row int) any { return []any{nil, zero()}[row%2] })
	table.Add(columntest.Field("scalar", "int64", 0), 3, func(int) any { return zero() })
	d := open(t, table.Write(t, 3, part.None))
	g := d.gatherer()
	g.gather(t, gather.AllRows(d.blocks[0], 3))
	if got, want := g.message.ColumnOffsets(), []int{0, 64, -1, -1, 256, 256}; !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestPrepareStopsAtItsLimit(t *testing.T) {
	f := columntest.Field("x", "int64", 0)
	f.Shape = schema.Shape{1 << 20, 1 << 20}
	v := vector.New(f)
	v.AppendSlots(false, 1000)
	if size := new(gather.Message).Prepare([]schema.Field{f, f}, []*vector.Vector{v, v}, 1<<20); size <= 1<<20 {
		t.Errorf("the size is %d", size)
	}
}
