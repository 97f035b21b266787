package transform

import (
	"errors"
	"slices"

	"github.com/flightsrv/flightsrv/schema"
)

// ErrTooLarge means that a column would exceed Batch.MaxBytes.
var ErrTooLarge = errors.New("the batch is too large")

// MinRowBytes returns a lower bound on the memory for a row.
func (p *Pipeline) MinRowBytes() (bytes int64) {
	for i := range p.Fields {
		bytes += minBytes(&p.Fields[i], 0)
	}
	return bytes
}

// minBytes is that bound, capped at 2^40, for a slot that is dim lists deep in a field.
func minBytes(f *schema.Field, dim int) int64 {
	const bytesToTrace = 16 // for a list or a string
	shape, element := f.Shape[dim:], int64(f.DType.Width())
	if dynamic := slices.Index(shape, schema.Dynamic); dynamic >= 0 {
		shape, element = shape[:dynamic], bytesToTrace
	} else if element == 0 {
		element = bytesToTrace
		for i := 0; i < len(f.Fields) && f.DType == schema.Struct; i++ {
			element += minBytes(&f.Fields[i], 0)
		}
	}
	return int64(min(float64(schema.Size(shape))*float64(element), 1<<40))
}
