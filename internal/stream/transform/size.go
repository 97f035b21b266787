package transform

import (
	"errors"
	"slices"

	"github.com/flightsrv/flightsrv/schema"
)

// ErrTooLarge says that a column of a batch would pass Batch.Limit.
var ErrTooLarge = errors.New("the batch is too large")

// MinRowBytes returns the least that a row takes, in a batch and while that is planned.
func (f *Pipeline) MinRowBytes() (bytes int64) {
	for i := range f.Fields {
		bytes += minBytes(&f.Fields[i], 0)
	}
	return bytes
}

// minBytes returns the least that a slot takes which lies dim lists inside a field, up to 2^40.
func minBytes(f *schema.Field, dim int) int64 {
	const bytesToTrace = 16 // a list, or a value of any length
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
