package client

import (
	"github.com/apache/arrow-go/v18/arrow"

	"github.com/flightsrv/flightsrv/schema/tensor"
)

// Batch is one step's rows. It is the caller's, and stays valid for as long as it is kept.
//
// Release is optional, except under [WithSharedMemory]. It lets a later batch use the same memory, which is
// faster; after it, neither the batch nor its tensors and their Values may be used.
type Batch struct {
	arrow.RecordBatch
	Step   int64  // counts from the start of the epoch
	Resume Resume // continues the epoch after this step, with any shards and batch size
}

// Tensor views a column. Its first dimension is the batch's rows.
func (b *Batch) Tensor(column string) (Tensor, error) { return tensor.OfBatch(b, column) }

// Tensor views a column, or a part of one, as an array of any rank. [tensor.Tensor] lists its methods.
type Tensor = tensor.Tensor

// NewTensor views a column, such as one from a stock Flight client. See [tensor.New].
func NewTensor(field arrow.Field, column arrow.Array) (Tensor, error) {
	return tensor.New(field, column)
}

// Values returns all elements in row-major order. Numbers and times are not copied. See [tensor.Values].
func Values[T any](t Tensor) ([]T, error) { return tensor.Values[T](t) }

// Copy is Values, but its result never shares memory with the column.
func Copy[T any](t Tensor) ([]T, error) { return tensor.Copy[T](t) }

// Filled is Copy, but puts fill in the place of each null element. See [tensor.Filled].
func Filled[T any](t Tensor, fill T) ([]T, error) { return tensor.Filled(t, fill) }

// Item returns one element, given an index for each dimension.
func Item[T any](t Tensor, index ...int) (T, error) { return tensor.Item[T](t, index...) }
