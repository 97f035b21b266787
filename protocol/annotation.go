package protocol

import "strings"

// Annotation marks a field whose values belong to the row's image, so that a crop or a flip must change them too.
type Annotation struct {
	Kind       string `json:"kind"`
	Format     string `json:"format,omitzero"`     // of boxes
	Normalized bool   `json:"normalized,omitzero"` // coordinates are fractions of the picture's size
	Upright    bool   `json:"upright,omitzero"`    // known to refer to the picture after its EXIF orientation is applied

	Pairs [][]int `json:"pairs,omitempty"` // of points: the indexes of each two that change places in a flip
}

// The kinds of Annotation.
const (
	BoxAnnotation   = "boxes"  // the last dimension has four numbers
	PointAnnotation = "points" // the last dimension is x, y and perhaps a visibility
	MaskAnnotation  = "mask"
)

// The formats of boxes.
const (
	XYWH   = "xywh"   // the top left corner and the size
	XYXY   = "xyxy"   // the top left and the bottom right corner
	CXCYWH = "cxcywh" // the centre and the size
)

// String describes the annotation for people, as in "normalized xyxy boxes".
func (a Annotation) String() string {
	text := strings.TrimSpace(a.Format + " " + a.Kind)
	if a.Kind == MaskAnnotation {
		return "masks"
	} else if a.Normalized {
		return "normalized " + text
	}
	return text
}
