// Package cells decodes the values that stand for arrays: images, NumPy files and Spark vectors.
package cells

import (
	"slices"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/flightsrv/flightsrv/convert/internal/format/image/picture"
	"github.com/flightsrv/flightsrv/internal/column/fromarrow"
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

	// These concern images.
	Upright bool `json:",omitzero"` // they are turned as their orientation tags say
	Index   bool `json:",omitzero"` // they are masks, and give their ids
	Tallied bool `json:",omitzero"` // they may be photos or masks, so Seen counts both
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

	Images picture.Tally `json:",omitzero"`
}

// Decoder returns nil for Plain.
func (e Encoding) Decoder(seen *Seen) fromarrow.Decoder {
	switch e.Kind {
	case NumPy:
		return func(want *schema.Field, a arrow.Array) fromarrow.Column { return arrays{fromarrow.Bytes(a), want, e} }
	case Image:
		form := picture.Form{Gray: len(e.Shape) == 2, Index: e.Index, Wide: e.DType == "uint16", Upright: e.Upright, Resize: e.Resize}
		var tally *picture.Tally
		if e.Tallied {
			tally = &seen.Images
		}
		return func(want *schema.Field, a arrow.Array) fromarrow.Column { return newImages(a, want, form, tally) }
	case Vector, SparseVector:
		return func(want *schema.Field, a arrow.Array) fromarrow.Column { return newVectors(a, want, e, seen) }
	}
	return nil
}
