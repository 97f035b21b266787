package source

import (
	"context"
	"io"
	"math"
	"os"

	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/ipc"
)

// Upload returns the segment of a stream of batches. It can be read more than once only if it
// is given a spool: an empty file, in which it keeps what has arrived.
func Upload(live array.RecordReader, spool *os.File) Segment {
	var kept *ipc.Writer
	read := func(_ context.Context, emit Emit) error {
		if kept != nil {
			if err := replay(spool, emit); err != nil {
				return err
			}
		}
		for live.Next() {
			batch := live.RecordBatch()
			if err := checkRows(batch); err != nil {
				return err
			}
			if spool != nil {
				if kept == nil {
					kept = ipc.NewWriter(spool, ipc.WithSchema(live.Schema()))
				}
				if err := kept.Write(batch); err != nil {
					return err
				}
			}
			if err := emit(batch.Columns(), 0); err != nil {
				return err
			}
		}
		return live.Err()
	}
	return Segment{Schema: live.Schema(), Read: read}
}

func replay(spool *os.File, emit Emit) error {
	r, err := ipc.NewReader(io.NewSectionReader(spool, 0, math.MaxInt64), ipc.WithBodySizeLimit(0))
	if err != nil {
		return err
	}
	defer r.Release()
	for r.Next() {
		if err := emit(r.RecordBatch().Columns(), 0); err != nil {
			return err
		}
	}
	return r.Err()
}
