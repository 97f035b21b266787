// Package cells decodes cells that hold encoded arrays: images, NumPy files and Spark vectors.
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
	Plain        Kind = ""    // not encoded; the Encoding only gives its dtype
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
	Wide   bool         `json:",omitzero"` // sparse vectors of any size are made dense

	// For images.
	Upright bool `json:",omitzero"` // apply the orientation tag
	Index   bool `json:",omitzero"` // decode masks to their ids
	Tallied bool `json:",omitzero"` // count photos and masks in Seen
}

// Apply changes f to the field that its cells decode to.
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

func (e Encoding) imageDecoder() picture.Decoder {
	return picture.Decoder{Gray: len(e.Shape) == 2, Index: e.Index, Wide: e.DType == "uint16", Upright: e.Upright, Resize: e.Resize}
}

// Decoder decodes the cells of one field, for one goroutine.
type Decoder struct {
	Encoding
	Seen Seen

	// With more than one worker, images are decoded side by side, in memory that Borrow grants. It returns nil to refuse.
	Workers int
	Borrow  func(bytes int64) (release func())

	tried triedImage
}

// Reader is a fromarrow.Decoder. The Kind must not be Plain.
func (d *Decoder) Reader(want *schema.Field, a arrow.Array) fromarrow.Reader {
	switch d.Kind {
	case NumPy:
		return arrays{fromarrow.Bytes(a), want, d.Encoding}
	case Image:
		return newImages(a, want, d)
	}
	return newVectors(a, want, d.Encoding, &d.Seen)
}
