package source

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/ipc"
	"github.com/apache/arrow-go/v18/arrow/memory"
	"github.com/apache/arrow-go/v18/arrow/util"

	"github.com/flightsrv/flightsrv/convert/internal/reading"
	"github.com/flightsrv/flightsrv/internal/sys/mmap"
	"github.com/flightsrv/flightsrv/internal/wire/validate"
)

const (
	arrowFileMagic    = "ARROW1\x00\x00"
	arrowContinuation = "\xff\xff\xff\xff"
)

var errArrowTruncated = errors.New("it is truncated: its Arrow end marker is missing; copy it again, or close its writer")

// arrowReader reads an IPC file or stream.
type arrowReader interface {
	Schema() *arrow.Schema
	Read() (arrow.RecordBatch, error)
}

// withArrow maps the file, since one batch may be larger than memory.
// done tells how much of the file the batches read so far make up.
func withArrow(path string, fn func(r arrowReader, m *mmap.File, done func(batches int) float64) error) error {
	m, err := mmap.Open(path)
	if err != nil {
		return err
	}
	defer m.Close()
	allocator := ipc.WithAllocator(&validate.Allocator{})
	switch {
	case bytes.HasPrefix(m.Data, []byte(arrowContinuation)):
		messages := &mappedMessages{m.Data}
		r, err := ipc.NewReaderFromMessageReader(messages, allocator)
		if err != nil {
			return err
		}
		defer r.Release()
		return fn(r, m, func(int) float64 { return 1 - float64(len(messages.rest))/float64(len(m.Data)) })
	case bytes.HasPrefix(m.Data, []byte("FEA1")):
		return errors.New("it is Feather 1, which is not supported; write it again as Feather 2")
	case !bytes.HasPrefix(m.Data, []byte(arrowFileMagic)):
		return errors.New("it is not an Arrow IPC file or stream")
	case !bytes.HasSuffix(m.Data, []byte("ARROW1")):
		return errArrowTruncated
	}
	if err := validate.File(m.Data); err != nil {
		return err
	}
	r, err := ipc.NewMappedFileReader(m.Data, allocator, ipc.WithBodySizeLimit(int64(len(m.Data))))
	if err != nil {
		return err
	}
	defer r.Close()
	return fn(r, m, func(batches int) float64 { return float64(batches) / float64(r.NumRecords()) })
}

func surveyArrow(f File, rules *reading.Rules) (*Survey, error) {
	const small = 1 << 20 // a larger file is taken to have rows
	s := &Survey{Segments: 1}
	return s, withArrow(f.Local, func(r arrowReader, m *mmap.File, done func(int) float64) error {
		stopAtARow := func([]arrow.Array, float64) error { return io.EOF }
		s.Empty = f.Size < small && readArrow(r, m, done, stopAtARow) == nil
		err := s.setFields(r.Schema(), rules)
		notes, _ := r.Schema().Metadata().GetValue(huggingFaceKey)
		nameClasses(s.Fields, notes)
		return err
	})
}

func openArrow(f File, _ *reading.Rules) ([]Segment, error) {
	segment := Segment{Path: f.Path, Size: f.Size}
	segment.Read = func(_ context.Context, _ Room, emit Emit) error {
		return withArrow(f.Local, func(r arrowReader, m *mmap.File, done func(int) float64) error {
			return readArrow(r, m, done, emit)
		})
	}
	err := withArrow(f.Local, func(r arrowReader, _ *mmap.File, _ func(int) float64) error {
		segment.Schema = r.Schema()
		return nil
	})
	return []Segment{segment}, err
}

// readArrow emits large batches in slices, so that progress moves and mapped pages are let go.
func readArrow(r arrowReader, m *mmap.File, done func(int) float64, emit Emit) error {
	const sliceBytes = 8 * batchBytes
	var before float64
	var resident int64
	for batches := 1; ; batches++ {
		batch, err := r.Read()
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		if err := checkRows(batch); err != nil {
			return err
		}
		after, rows, size := done(batches), batch.NumRows(), util.TotalRecordSize(batch)
		step := max(1, rows/(1+size/sliceBytes))
		for lo := int64(0); lo < rows; lo += step {
			hi := min(lo+step, rows)
			slice := batch.NewSlice(lo, hi)
			err := emit(slice.Columns(), before+(after-before)*float64(hi)/float64(rows))
			slice.Release()
			if err != nil {
				return err
			}
			if resident += min(size, sliceBytes); resident >= sliceBytes {
				m.DropPages()
				resident = 0
			}
		}
		before = after
	}
}

func checkRows(batch arrow.RecordBatch) error {
	for i, c := range batch.Columns() {
		if int64(c.Len()) != batch.NumRows() {
			return fmt.Errorf("column %q has %d rows in a batch of %d", batch.ColumnName(i), c.Len(), batch.NumRows())
		}
	}
	return nil
}

// mappedMessages cuts an IPC stream into messages. The library's reader would copy each body,
// and would take a file cut between two messages for a whole one.
type mappedMessages struct{ rest []byte }

func (*mappedMessages) Retain()  {}
func (*mappedMessages) Release() {}

func (m *mappedMessages) Message() (*ipc.Message, error) {
	prefix, ok := m.take(8)
	if !ok {
		return nil, errArrowTruncated
	}
	size := binary.LittleEndian.Uint32(prefix[4:])
	switch {
	case string(prefix[:4]) != arrowContinuation:
		return nil, errors.New("its Arrow stream is damaged")
	case size == 0 && len(m.rest) > 0:
		return nil, errors.New("more follows the end of its Arrow stream; keep one stream in each file")
	case size == 0:
		return nil, io.EOF
	}
	header, ok := m.take(int64(size))
	if !ok {
		return nil, errArrowTruncated
	}
	if err := validate.Message(header); err != nil {
		return nil, err
	}
	meta := memory.NewBufferBytes(bytes.Clone(header)) // a schema outlives the mapping
	body, ok := m.take(ipc.NewMessage(meta, memory.NewBufferBytes(nil)).BodyLen())
	if !ok {
		return nil, errArrowTruncated
	}
	return ipc.NewMessage(meta, memory.NewBufferBytes(body)), nil
}

func (m *mappedMessages) take(n int64) (taken []byte, ok bool) {
	if n < 0 || n > int64(len(m.rest)) {
		return nil, false
	}
	taken, m.rest = m.rest[:n:n], m.rest[n:]
	return taken, true
}
