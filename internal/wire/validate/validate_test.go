package validate_test

import (
	"bytes"
	"encoding/binary"
	"errors"
	"math/rand/v2"
	"runtime/metrics"
	"slices"
	"strings"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/ipc"
	"github.com/apache/arrow-go/v18/arrow/memory"

	"github.com/flightsrv/flightsrv/internal/column/columntest"
	"github.com/flightsrv/flightsrv/internal/fault"
	"github.com/flightsrv/flightsrv/internal/wire/flightdata"
	"github.com/flightsrv/flightsrv/internal/wire/validate"
)

func file(tb testing.TB, r *rand.Rand) (*arrow.Schema, []byte) {
	record := columntest.Random(r, 3, 2).Record()
	fields, arrays := record.Schema().Fields(), record.Columns()
	for _, kind := range []arrow.DataType{arrow.BinaryTypes.StringView, &arrow.DictionaryType{IndexType: arrow.PrimitiveTypes.Int8, ValueType: arrow.BinaryTypes.String}} {
		a, _, err := array.FromJSON(memory.DefaultAllocator, kind, strings.NewReader(`["longer than twelve bytes", null]`))
		columntest.Check(tb, err)
		fields, arrays = append(fields, arrow.Field{Name: kind.Name(), Type: kind, Nullable: true}), append(arrays, a)
	}
	record = array.NewRecordBatch(arrow.NewSchema(fields, nil), arrays, 2)
	var out bytes.Buffer
	w, err := ipc.NewFileWriter(&out, ipc.WithSchema(record.Schema()))
	columntest.Check(tb, err)
	columntest.Check(tb, errors.Join(w.Write(record), w.Close()))
	return record.Schema(), out.Bytes()
}

func TestWhatTheLibraryWritesIsValid(t *testing.T) {
	columntest.Seeds(t, 30, func(t *testing.T, r *rand.Rand) {
		s, data := file(t, r)
		columntest.Check(t, errors.Join(validate.File(data), validate.Message(flightdata.SchemaHeader(s))))
	})
}

func TestWhatIsRefused(t *testing.T) {
	deep := arrow.Null
	for range 200 {
		deep = arrow.ListOf(deep)
	}
	header := flightdata.SchemaHeader(arrow.NewSchema(slices.Repeat([]arrow.Field{{Type: arrow.Null}}, 77), nil))
	for name, err := range map[string]error{
		"nothing":         validate.Message(nil),
		"a short file":    validate.File([]byte("ARROW1")),
		"deep fields":     validate.Message(flightdata.SchemaHeader(arrow.NewSchema([]arrow.Field{{Type: deep}}, nil))),
		"too many fields": validate.Message(bytes.Replace(header, []byte{77, 0, 0, 0}, []byte{77, 0, 0, 0x7f}, 1)),
		"a huge buffer":   fault.Invalid.Guard(func() error { new(validate.Allocator).Allocate(1 << 40); return nil }),
		"a huge growth":   fault.Invalid.Guard(func() error { new(validate.Allocator).Reallocate(1<<40, nil); return nil }),
	} {
		if !errors.Is(err, fault.Invalid) {
			t.Errorf("%s: %v", name, err)
		}
	}
}

// noBuffers refuses large buffers, so that only what the library allocates for itself is measured.
type noBuffers struct{ memory.GoAllocator }

func (a *noBuffers) Allocate(size int) []byte {
	if size > 1<<20 {
		panic("a large buffer")
	}
	return a.GoAllocator.Allocate(size)
}

// checkAllocation runs read, which may fail or panic, and checks that it allocates little.
func checkAllocation(t *testing.T, read func() error) {
	sample := []metrics.Sample{{Name: "/gc/heap/allocs:bytes"}}
	metrics.Read(sample)
	before := sample[0].Value.Uint64()
	_ = fault.Invalid.Guard(read)
	if metrics.Read(sample); sample[0].Value.Uint64()-before > 64<<20 {
		t.Errorf("the library allocated %d MiB for valid metadata", (sample[0].Value.Uint64()-before)>>20)
	}
}

func FuzzFile(f *testing.F) {
	for seed := range uint64(8) {
		_, data := file(f, rand.New(rand.NewPCG(seed, 0)))
		f.Add(data)
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		if data = slices.Clip(data); validate.File(data) != nil {
			return
		}
		checkAllocation(t, func() error {
			r, err := ipc.NewMappedFileReader(data, ipc.WithAllocator(&noBuffers{}))
			for i := 0; err == nil && i < r.NumRecords(); i++ {
				_, err = r.RecordBatch(i)
			}
			return err
		})
	})
}

func FuzzMessage(f *testing.F) {
	for seed := range uint64(8) {
		s, _ := file(f, rand.New(rand.NewPCG(seed, 0)))
		f.Add(flightdata.SchemaHeader(s))
	}
	f.Fuzz(func(t *testing.T, header []byte) {
		framed := append(binary.LittleEndian.AppendUint64(nil, uint64(len(header))<<32|0xffffffff), header...)
		if validate.Message(validate.Unframe(framed)) != nil {
			return
		}
		checkAllocation(t, func() error {
			_, err := ipc.NewReader(bytes.NewReader(framed), ipc.WithAllocator(&noBuffers{}))
			return err
		})
	})
}
