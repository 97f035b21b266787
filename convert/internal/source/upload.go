package source

import (
	"context"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/flightsrv/flightsrv/convert/internal/reading"
	"github.com/flightsrv/flightsrv/internal/source/discover"
)

// Upload returns the unit of a stream of batches. Only with keep, which spools what has
// arrived, can it be read more than once.
func Upload(live array.RecordReader, r *reading.Rules, keep bool) (Unit, error) {
	var kept *spool
	read := func(_ context.Context, room Room, emit Emit) (err error) {
		if kept != nil {
			err = replay([]*spool{kept}, func(columns []arrow.Array, _ int64) error { return emit(columns, 0) })
		} else if keep {
			kept, err = newSpool(room)
		}
		for err == nil && live.Next() {
			batch := live.RecordBatch()
			if err = checkRows(batch); err == nil && keep {
				err = kept.add(batch.Columns())
			}
			if err == nil {
				err = emit(batch.Columns(), 0)
			}
		}
		if err != nil {
			return err
		}
		return live.Err()
	}
	fields, err := fieldsOf(live.Schema(), r)
	notes, _ := live.Schema().Metadata().GetValue(huggingFaceKey)
	nameClasses(fields, notes)
	open := func([]string) ([]Segment, error) { return []Segment{{Schema: live.Schema(), Read: read}}, nil }
	return Unit{Fields: fields, Segments: 1, Open: open}, discover.Blame("", err)
}
