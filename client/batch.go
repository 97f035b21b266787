package client

import (
	"github.com/apache/arrow-go/v18/arrow"

	"github.com/flightsrv/flightsrv/internal/ui/suggest"
)

// Batch is one step's rows. It is the caller's, and stays valid for as long as it is kept.
//
// Release is optional. It lets a later batch use the same memory, which is faster; after it,
// neither the batch nor its tensors and their Values may be used.
type Batch struct {
	arrow.RecordBatch
	Step   int64  // counts from the start of the epoch
	Resume Resume // continues the epoch after this step, with any shards and batch size
}

// Tensor views a column. Its first dimension is the batch's rows.
func (b *Batch) Tensor(column string) (Tensor, error) {
	fields := b.Schema().FieldIndices(column)
	if len(fields) == 0 {
		return Tensor{}, unknown("column", column, b.Schema().Fields())
	}
	return NewTensor(b.Schema().Field(fields[0]), b.Column(fields[0]))
}

func unknown(kind, name string, fields []arrow.Field) error {
	names := make([]string, len(fields))
	for i, f := range fields {
		names[i] = f.Name
	}
	return errorf(ErrNotFound, "unknown %s %q; %s", kind, name, suggest.Among(name, kind+"s", names))
}
