// Package cells decodes the values that stand for arrays: images, NumPy files and Spark vectors.
package cells

import (
	"slices"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/flightsrv/flightsrv/convert/internal/picture"
	"github.com/flightsrv/flightsrv/internal/ingest"
	"github.com/flightsrv/flightsrv/schema"
)

// Kind says how a cell is encoded.
type Kind string

// The kinds.
const (
	Plain        Kind = ""    // only its dtype is known better
	NumPy        Kind = "npy" // or a .npz of one array
	Image        Kind = "image"
	Vector       Kind = "vector"
	SparseVector Kind = "sparse" // a Vector that stays sparse
)

// Encoding says what the cells of a field hold.
type Encoding struct {
	Kind   Kind         `json:",omitzero"`
	DType  schema.DType `json:",omitzero"`
	Shape  schema.Shape `json:",omitzero"`
	Resize []int        `json:",omitzero"`
	Wide   bool         `json:",omitzero"` // vectors are made dense however long they are
}

// Apply makes f the field that its cells decode to.
func (e Encoding) Apply(f *schema.Field) {
	f.DType, f.Shape, f.Fields, f.Extension = e.DType, slices.Concat(f.Shape, e.Shape), nil, nil
	if f.Shape == nil {
		f.Shape = schema.Shape{}
	}
	if e.Kind == SparseVector {
		list := schema.Shape{schema.Dynamic}
		f.DType, f.Fields = schema.Struct, []schema.Field{{Name: "indices", DType: schema.Int32, Shape: list}, {Name: "values", DType: e.DType, Shape: list}}
	}
}

// Seen is what a decoder has learned from the rows.
type Seen struct {
	Size   int // of the vectors that stay sparse
	Filled int // the longest sparse vector that was made dense
}

// Decoder returns nil for Plain.
func (e Encoding) Decoder(seen *Seen) ingest.Decoder {
	switch e.Kind {
	case NumPy:
		return func(want *schema.Field, a arrow.Array) ingest.Column { return arrays{ingest.Bytes(a), want, e} }
	case Image:
		form := picture.Form{Gray: len(e.Shape) == 2, Wide: e.DType == "uint16", Resize: e.Resize}
		return func(want *schema.Field, a arrow.Array) ingest.Column { return newImages(a, want, form) }
	case Vector, SparseVector:
		return func(want *schema.Field, a arrow.Array) ingest.Column { return newVectors(a, want, e, seen) }
	}
	return nil
}
