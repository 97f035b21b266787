package units

import (
	"context"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/flightsrv/flightsrv/convert/internal/format"
	"github.com/flightsrv/flightsrv/convert/internal/reading"
	"github.com/flightsrv/flightsrv/internal/source"
)

// Upload returns the unit of a stream of batches. It can be read more than once only if
// mayRepeat returns true, which makes it spool the batches that have arrived.
func Upload(live array.RecordReader, r *reading.Rules, mayRepeat func() bool) (format.Unit, error) {
	var kept *format.Spool
	read := func(_ context.Context, resources format.Resources, emit format.Emit) (err error) {
		if kept != nil {
			err = format.Replay([]*format.Spool{kept}, func(columns []arrow.Array, _ int64) error { return emit(columns, 0) })
		} else if mayRepeat() {
			kept, err = format.NewSpool(resources)
		}
		for err == nil && live.Next() {
			batch := live.RecordBatch()
			if err = format.CheckRows(batch); err == nil && kept != nil {
				err = kept.Add(batch.Columns())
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
	fields, err := format.Fields(live.Schema(), r)
	open := func([]string) ([]format.Segment, error) {
		return []format.Segment{{Schema: live.Schema(), Read: read}}, nil
	}
	return format.Unit{Fields: fields, Segments: 1, Open: open}, source.Error("", err)
}
