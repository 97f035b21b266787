// Package validate checks the counts in Arrow IPC metadata before the Arrow library reads it.
//
// The library allocates whatever a count says, so one flipped bit can exhaust memory. Go cannot recover from that.
package validate

import (
	"encoding/binary"

	"github.com/apache/arrow-go/v18/arrow/memory"
	flatbuffers "github.com/google/flatbuffers/go"

	"github.com/flightsrv/flightsrv/internal/fault"
)

const (
	maxBuffer = 4 << 30
	maxDepth  = 128
)

// Allocator panics instead of allocating over 4 GiB, so that the caller can recover.
type Allocator struct{ memory.GoAllocator }

// Allocate implements memory.Allocator.
func (a *Allocator) Allocate(size int) []byte {
	require(size <= maxBuffer, "a buffer of over 4 GiB")
	return a.GoAllocator.Allocate(size)
}

// Reallocate implements memory.Allocator.
func (a *Allocator) Reallocate(size int, b []byte) []byte {
	require(size <= maxBuffer, "a buffer of over 4 GiB")
	return a.GoAllocator.Reallocate(size, b)
}

// Message checks the header of one message.
func Message(header []byte) error {
	return fault.Invalid.Guard(func() error {
		root(header).message()
		return nil
	})
}

// File checks the footer of an IPC file, and the headers that it points at.
func File(data []byte) error {
	return fault.Invalid.Guard(func() error {
		const trailer, schemaField, dictionariesField, batchesField, metadataField, blockSize = 10, 1, 2, 3, 4, 24
		end := len(data) - trailer
		footer := root(data[end-int(binary.LittleEndian.Uint32(data[end:])) : end])
		footer.vector(metadataField, 4)
		footer.child(schemaField).schema()
		for _, field := range []int{dictionariesField, batchesField} {
			start, n := footer.vector(field, blockSize)
			for i := range n {
				block := start + i*blockSize
				root(Unframe(data[footer.GetInt64(block):][:footer.GetInt32(block+8)])).message()
			}
		}
		return nil
	})
}

// Unframe removes the length prefix of a message's header.
func Unframe(framed []byte) []byte {
	if len(framed) >= 8 && string(framed[:4]) == "\xff\xff\xff\xff" {
		return framed[8:]
	}
	return framed[min(4, len(framed)):]
}

// table is a flatbuffer table. Its methods panic on bad input. Their field numbers are from
// Arrow's Message.fbs, Schema.fbs and File.fbs.
type table struct {
	flatbuffers.Table
	budget *int // list elements left to visit; limits the work when offsets repeat
}

func root(data []byte) table {
	return table{flatbuffers.Table{Bytes: data, Pos: flatbuffers.GetUOffsetT(data)}, new(len(data))}
}

func (t table) offset(field int) flatbuffers.UOffsetT {
	return flatbuffers.UOffsetT(t.Offset(flatbuffers.VOffsetT(4 + 2*field)))
}

func (t table) at(reference flatbuffers.UOffsetT) table {
	t.Pos = t.Indirect(reference)
	return t
}

func (t table) child(field int) table {
	require(t.offset(field) != 0, "a table is missing")
	return t.at(t.Pos + t.offset(field))
}

func (t table) vector(field, elementSize int) (start, n flatbuffers.UOffsetT) {
	o := t.offset(field)
	if o == 0 {
		return 0, 0
	}
	length := t.VectorLen(o)
	*t.budget -= length
	require(*t.budget >= 0 && int(t.Vector(o))+length*elementSize <= len(t.Bytes), "a list is longer than its message")
	return t.Vector(o), flatbuffers.UOffsetT(length)
}

func (t table) message() {
	const typeSlot, headerField, metadataField = 6, 2, 4
	const isSchema, isDictionary, isBatch = 1, 2, 3
	t.vector(metadataField, 4)
	switch t.GetByteSlot(typeSlot, 0) {
	case isSchema:
		t.child(headerField).schema()
	case isDictionary:
		t.child(headerField).child(1).batch()
	case isBatch:
		t.child(headerField).batch()
	}
}

func (t table) batch() {
	const buffersField, variadicCountsField = 2, 4
	_, buffers := t.vector(buffersField, 16)
	start, n := t.vector(variadicCountsField, 8)
	for i := range n {
		require(t.GetUint64(start+8*i) <= uint64(buffers), "an array has more buffers than its batch")
	}
}

func (t table) schema() {
	const fieldsField, metadataField = 1, 2
	t.vector(metadataField, 4)
	t.fields(fieldsField, 0)
}

func (t table) fields(field, depth int) {
	const typeSlot, isUnion, typeField, childrenField, metadataField = 8, 14, 3, 5, 6
	require(depth < maxDepth, "fields are nested too deep")
	start, n := t.vector(field, 4)
	for i := range n {
		f := t.at(start + 4*i)
		f.vector(metadataField, 4)
		if f.GetByteSlot(typeSlot, 0) == isUnion {
			f.child(typeField).vector(1, 4)
		}
		f.fields(childrenField, depth+1)
	}
}

func require(ok bool, problem string) {
	if !ok {
		panic(problem)
	}
}
