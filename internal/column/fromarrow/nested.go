package fromarrow

import (
	"errors"
	"fmt"
	"iter"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/flightsrv/flightsrv/internal/column/vector"
	"github.com/flightsrv/flightsrv/internal/fault"
	"github.com/flightsrv/flightsrv/schema"
)

type structs struct {
	fields  []schema.Field
	columns []Reader
}

func (c structs) Weight(lo, hi int) (weight int64) {
	for _, member := range c.columns {
		weight += member.Weight(lo, hi)
	}
	return weight
}

func (c structs) AppendTo(v *vector.Vector, lo, hi int) error {
	v.AppendSlots(true, hi-lo)
	for i, member := range c.columns {
		if err := member.AppendTo(v.Children[i], lo, hi); err != nil {
			return InField(c.fields[i].Name, err)
		}
	}
	return nil
}

// InField adds a field's name to the front of the path in an error from AppendTo. The caller sets the row.
func InField(name string, err error) *vector.RowError {
	rowErr, ok := errors.AsType[*vector.RowError](err)
	if !ok {
		rowErr = &vector.RowError{Reason: fault.TextOf(err)}
	}
	rowErr.Column = append(schema.Path{name}, rowErr.Column...)
	return rowErr
}

type lists struct {
	array    array.ListLike
	elements Reader
}

func (c lists) at(i int) (lo, hi int) {
	start, end := c.array.ValueOffsets(i)
	return checkRange(start, end, c.array.ListValues().Len())
}

// fixedSize returns the size of all the lists, or 0 if their type does not fix it. Images have a list for each pixel,
// so those are not visited one by one.
func (c lists) fixedSize() int {
	if t, ok := c.array.DataType().(*arrow.FixedSizeListType); ok {
		return int(t.Len())
	}
	return 0
}

// ranges yields the ranges of the elements of lists [lo, hi). It joins adjacent ranges.
func (c lists) ranges(lo, hi int) iter.Seq2[int, int] {
	return func(yield func(int, int) bool) {
		var start, end int
		if lo < hi && c.fixedSize() > 0 {
			start, _ = c.at(lo)
			_, end = c.at(hi - 1)
			yield(start, end)
			return
		}
		for i := lo; i < hi; i++ {
			from, to := c.at(i)
			if from != end {
				if start < end && !yield(start, end) {
					return
				}
				start = from
			}
			end = to
		}
		if start < end {
			yield(start, end)
		}
	}
}

func (c lists) Weight(lo, hi int) int64 {
	weight := 4 * int64(hi-lo)
	for start, end := range c.ranges(lo, hi) {
		weight += c.elements.Weight(start, end)
	}
	return weight
}

func (c lists) AppendTo(v *vector.Vector, lo, hi int) error {
	v.AppendSlots(true, hi-lo)
	if size := c.fixedSize(); size > 0 && lo < hi {
		v.Lengths.Append(size, hi-lo)
	} else {
		for i := lo; i < hi; i++ {
			start, end := c.at(i)
			v.Lengths.Append(end-start, 1)
		}
	}
	for start, end := range c.ranges(lo, hi) {
		if err := c.elements.AppendTo(v.Children[0], start, end); err != nil {
			return err
		}
	}
	return nil
}

// tensors reads a canonical tensor extension as nested lists.
type tensors struct {
	lists
	tensor *schema.Tensor
	shapes array.ListLike // nil if the type fixes the shape
}

func (t target) tensors(tensor *schema.Tensor, a arrow.Array) Reader {
	c := tensors{tensor: tensor}
	if s, ok := a.(*array.Struct); ok {
		storage := s.DataType().(*arrow.StructType)
		data, _ := storage.FieldIdx("data")
		shape, _ := storage.FieldIdx("shape")
		a, c.shapes = s.Field(data), s.Field(shape).(array.ListLike)
	}
	c.array = a.(array.ListLike)
	c.elements = t.column(tensor.Element, c.array.ListValues())
	return c
}

// shape returns the dimensions of row i, before any permutation.
func (c tensors) shape(i int) []int {
	if c.shapes == nil {
		return c.tensor.Shape
	}
	start, end := c.shapes.ValueOffsets(i)
	shape := make([]int, 0, len(c.tensor.Shape))
	for _, n := range c.shapes.ListValues().(*array.Int32).Int32Values()[start:end] {
		shape = append(shape, int(n))
	}
	return shape
}

func (c tensors) AppendTo(v *vector.Vector, lo, hi int) error {
	elements := v.Elements(len(c.tensor.Shape))
	for i := lo; i < hi; i++ {
		stored := c.shape(i)
		start, end := c.at(i)
		if len(stored) != len(c.tensor.Shape) || slices.Min(stored) < 0 || schema.Size(stored) != end-start {
			return fmt.Errorf("a tensor of shape %v holds %d values", stored, end-start)
		}
		shape := c.tensor.Permute(stored)
		err := AppendShape(v, shape)
		if err != nil {
			return err
		}
		if c.tensor.Permutation == nil {
			err = c.elements.AppendTo(elements, start, end)
		} else {
			err = c.transpose(elements, start, shape, c.tensor.Permute(strides(stored)))
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// AppendShape adds one array to v. The caller adds its elements.
func AppendShape(v *vector.Vector, shape []int) error {
	const maxEmptyLists = 1 << 16 // a shape such as (2^30, 0) takes no room in the source
	if empty := slices.Index(shape, 0); empty > 0 && schema.Size(shape[:empty]) > maxEmptyLists {
		return fmt.Errorf("a tensor of shape %v holds more than %d empty lists", shape, maxEmptyLists)
	}
	v.AppendSlots(true, 1)
	v.AppendShape(shape, 1)
	return nil
}

func strides(shape []int) []int {
	steps := make([]int, len(shape))
	for d := range shape {
		steps[d] = schema.Size(shape[d+1:])
	}
	return steps
}

func (c tensors) transpose(dst *vector.Vector, at int, shape, strides []int) error {
	if len(shape) == 0 {
		return c.elements.AppendTo(dst, at, at+1)
	}
	for i := range shape[0] {
		if err := c.transpose(dst, at+i*strides[0], shape[1:], strides[1:]); err != nil {
			return err
		}
	}
	return nil
}

// Stack reads several columns of one type as one column of lists.
type Stack []Reader

// Weight implements Reader.
func (s Stack) Weight(lo, hi int) int64 { return 4*int64(hi-lo) + structs{columns: s}.Weight(lo, hi) }

// AppendTo implements Reader.
func (s Stack) AppendTo(v *vector.Vector, lo, hi int) error {
	v.AppendSlots(true, hi-lo)
	v.Lengths.Append(len(s), hi-lo)
	elements := v.Children[0]
	if s.interleave(elements, lo, hi) {
		return nil
	}
	for i := lo; i < hi; i++ {
		for _, member := range s {
			if err := member.AppendTo(elements, i, i+1); err != nil {
				return err
			}
		}
	}
	return nil
}

// interleave copies one column at a time, which is several times faster. It returns false and adds nothing if the
// values vary in width, or one is null or fails to convert.
func (s Stack) interleave(elements *vector.Vector, lo, hi int) bool {
	if elements.Kind != vector.Fixed || elements.Width == 0 {
		return false
	}
	width, start, size := elements.Width, len(elements.Values), (hi-lo)*len(s)*elements.Width
	values, column := slices.Grow(elements.Values, size)[:start+size], &vector.Vector{Width: width}
	for j, member := range s {
		if column.Reset(); member.AppendTo(column, lo, hi) != nil || column.Nulls > 0 {
			return false
		}
		for from, to := 0, start+j*width; from < len(column.Values); from, to = from+width, to+len(s)*width {
			copy(values[to:], column.Values[from:from+width])
		}
	}
	elements.AppendSlots(true, (hi-lo)*len(s))
	elements.Values = values
	return true
}
