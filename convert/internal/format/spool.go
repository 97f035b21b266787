package format

import (
	"io"
	"math"
	"os"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/ipc"
)

// Spool keeps batches on disk, as an IPC stream. More may be added after a Replay.
type Spool struct {
	file   *os.File
	schema *arrow.Schema
	writer *ipc.Writer
}

// NewSpool returns an empty Spool in a scratch file.
func NewSpool(resources Resources) (*Spool, error) {
	file, err := resources.Scratch()
	return &Spool{file: file}, err
}

// Add appends a batch.
func (s *Spool) Add(columns []arrow.Array) error {
	if s.writer == nil {
		fields := make([]arrow.Field, len(columns))
		for i, c := range columns {
			fields[i] = arrow.Field{Type: c.DataType(), Nullable: true}
		}
		s.schema = arrow.NewSchema(fields, nil)
		s.writer = ipc.NewWriter(s.file, ipc.WithSchema(s.schema))
	}
	batch := array.NewRecordBatch(s.schema, columns, int64(columns[0].Len()))
	defer batch.Release()
	return s.writer.Write(batch)
}

// Remove frees the disk before the conversion ends.
func (s *Spool) Remove() {
	_ = s.file.Close()
	_ = os.Remove(s.file.Name())
}

// Replay emits the columns of all the spools side by side, with the count of rows so far.
// The spools hold the same rows, but may have cut them into different batches.
func Replay(spools []*Spool, emit func(columns []arrow.Array, rows int64) error) error {
	readers, left := make([]*ipc.Reader, len(spools)), make([]int64, len(spools))
	for i, s := range spools {
		if s.writer == nil {
			return nil
		}
		var err error
		if readers[i], err = ipc.NewReader(io.NewSectionReader(s.file, 0, math.MaxInt64), ipc.WithBodySizeLimit(0)); err != nil {
			return err
		}
		defer readers[i].Release()
	}
	for done := int64(0); ; {
		rows := int64(math.MaxInt64)
		for i, r := range readers {
			for ; left[i] == 0; left[i] = r.RecordBatch().NumRows() {
				if !r.Next() {
					return r.Err()
				}
			}
			rows = min(rows, left[i])
		}
		var columns []arrow.Array
		for i, r := range readers {
			start := r.RecordBatch().NumRows() - left[i]
			columns = append(columns, r.RecordBatch().NewSlice(start, start+rows).Columns()...)
			left[i] -= rows
		}
		done += rows
		if err := emit(columns, done); err != nil {
			return err
		}
	}
}
