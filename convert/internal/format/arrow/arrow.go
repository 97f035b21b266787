// Package arrow reads Arrow IPC files and streams.
package arrow

import (
	"bytes"
	"encoding/binary"
	"errors"
	"io"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/arrio"
	"github.com/apache/arrow-go/v18/arrow/ipc"
	"github.com/apache/arrow-go/v18/arrow/memory"
	"github.com/apache/arrow-go/v18/arrow/util"

	"github.com/flightsrv/flightsrv/convert/internal/format"
	"github.com/flightsrv/flightsrv/convert/internal/reading"
	"github.com/flightsrv/flightsrv/internal/source"
	"github.com/flightsrv/flightsrv/internal/sys/mmap"
	"github.com/flightsrv/flightsrv/internal/wire/validate"
)

const (
	fileMagic    = "ARROW1\x00\x00"
	continuation = "\xff\xff\xff\xff"
)

var errTruncated = errors.New("it is truncated: its Arrow end marker is missing; copy it again, or close its writer")

// Reader returns the format's reader.
func Reader() format.Reader {
	return format.Table(source.Format{
		Name: "arrow", Kind: source.Table, Version: 3,
		Extensions: []string{".arrow", ".arrows", ".feather", ".ipc"},
		Magics:     [][]byte{[]byte(fileMagic), []byte(continuation)},
	}, schemaOf, read)
}

// openFile is a mapped IPC file or stream.
type openFile struct {
	arrio.Reader
	schema *arrow.Schema
	mapped *mmap.File
	done   func(batches int) float64 // the fraction of the file that so many batches make up
}

// withFile maps the file, since one batch may be larger than memory.
func withFile(path string, fn func(openFile) error) error {
	m, err := mmap.Open(path)
	if err != nil {
		return err
	}
	defer m.Close()
	allocator := ipc.WithAllocator(&validate.Allocator{})
	switch {
	case bytes.HasPrefix(m.Data, []byte(continuation)):
		messages := &mappedMessages{m.Data}
		r, err := ipc.NewReaderFromMessageReader(messages, allocator)
		if err != nil {
			return err
		}
		defer r.Release()
		return fn(openFile{r, r.Schema(), m, func(int) float64 { return 1 - float64(len(messages.rest))/float64(len(m.Data)) }})
	case bytes.HasPrefix(m.Data, []byte("FEA1")):
		return errors.New("it is Feather 1, which is not supported; write it again as Feather 2")
	case !bytes.HasPrefix(m.Data, []byte(fileMagic)):
		return errors.New("it is not an Arrow IPC file or stream")
	case !bytes.HasSuffix(m.Data, []byte("ARROW1")):
		return errTruncated
	}
	if err := validate.File(m.Data); err != nil {
		return err
	}
	r, err := ipc.NewMappedFileReader(m.Data, allocator, ipc.WithBodySizeLimit(int64(len(m.Data))))
	if err != nil {
		return err
	}
	defer r.Close()
	return fn(openFile{r, r.Schema(), m, func(batches int) float64 { return float64(batches) / float64(r.NumRecords()) }})
}

func schemaOf(local string, _ *reading.Rules) (s *arrow.Schema, _ error) {
	err := withFile(local, func(f openFile) error {
		s = f.schema
		return nil
	})
	return s, err
}

func read(local string, _ *reading.Rules, emit format.Emit) error {
	return withFile(local, func(f openFile) error { return f.read(emit) })
}

// read emits large batches in slices, so that progress moves and mapped pages are released.
func (f openFile) read(emit format.Emit) error {
	const sliceBytes = 8 * format.BatchBytes
	var before float64
	var resident int64
	for batches := 1; ; batches++ {
		batch, err := f.Read()
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		if err := format.CheckRows(batch); err != nil {
			return err
		}
		after, rows, size := f.done(batches), batch.NumRows(), util.TotalRecordSize(batch)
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
				f.mapped.DropPages()
				resident = 0
			}
		}
		before = after
	}
}

// mappedMessages cuts an IPC stream into messages. The library's reader would copy each body,
// and would take a file cut between two messages for a whole one.
type mappedMessages struct{ rest []byte }

func (*mappedMessages) Retain()  {}
func (*mappedMessages) Release() {}

func (m *mappedMessages) Message() (*ipc.Message, error) {
	prefix, ok := m.take(8)
	if !ok {
		return nil, errTruncated
	}
	size := binary.LittleEndian.Uint32(prefix[4:])
	switch {
	case string(prefix[:4]) != continuation:
		return nil, errors.New("its Arrow stream is damaged")
	case size == 0 && len(m.rest) > 0:
		return nil, errors.New("more follows the end of its Arrow stream; keep one stream in each file")
	case size == 0:
		return nil, io.EOF
	}
	header, ok := m.take(int64(size))
	if !ok {
		return nil, errTruncated
	}
	if err := validate.Message(header); err != nil {
		return nil, err
	}
	meta := memory.NewBufferBytes(bytes.Clone(header)) // a schema outlives the mapping
	body, ok := m.take(ipc.NewMessage(meta, memory.NewBufferBytes(nil)).BodyLen())
	if !ok {
		return nil, errTruncated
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
