package schema

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/flightsrv/flightsrv/protocol"
)

// Annotation is the stored form of a protocol.Annotation. It is a separate type because ids depend on its JSON.
type Annotation struct {
	Kind       string  `json:"kind"`
	Format     string  `json:"format,omitzero"`
	Normalized bool    `json:"normalized,omitzero"`
	Upright    bool    `json:"upright,omitzero"`
	Pairs      [][]int `json:"pairs,omitempty"`
}

// String describes the annotation for people, as in "normalized xyxy boxes".
func (a Annotation) String() string { return protocol.Annotation(a).String() }

// Agrees reports whether the same values mean the same under both annotations.
func (a Annotation) Agrees(b Annotation) bool {
	return a.Kind == b.Kind && a.Format == b.Format && a.Normalized == b.Normalized
}

// WithPairsOf returns a with b's pairs, if it has none. It fails if the two have different ones.
func (a Annotation) WithPairsOf(b Annotation) (*Annotation, error) {
	if len(a.Pairs) == 0 {
		a.Pairs = b.Pairs
	} else if len(b.Pairs) > 0 && !maps.Equal(a.partners(), b.partners()) {
		return nil, fmt.Errorf("a flip swaps the points %v in one and %v in the other", a.Pairs, b.Pairs)
	}
	return &a, nil
}

// partners maps each point of a valid pair to the other.
func (a Annotation) partners() map[int]int {
	partners := make(map[int]int)
	for _, pair := range a.Pairs {
		if len(pair) == 2 && slices.Min(pair) >= 0 {
			partners[pair[0]], partners[pair[1]] = pair[1], pair[0]
		}
	}
	return partners
}

// Suits reports whether a field of this dtype can hold such an annotation.
func (a Annotation) Suits(d DType) bool {
	return a.Kind == protocol.MaskAnnotation || d.IsNumber() || d == Null
}

func (a Annotation) isValid() bool {
	if len(a.Pairs) > 0 && (a.Kind != protocol.PointAnnotation || len(a.partners()) != 2*len(a.Pairs)) {
		return false
	}
	switch a.Kind {
	case protocol.BoxAnnotation:
		return slices.Contains([]string{protocol.XYWH, protocol.XYXY, protocol.CXCYWH}, a.Format)
	case protocol.PointAnnotation, protocol.MaskAnnotation:
		return a.Format == ""
	}
	return false
}

// setAnnotation reads the annotation from the metadata of a source's field.
func (f *Field) setAnnotation(path Path, metadata arrow.Metadata) error {
	text, ok := metadata.GetValue(protocol.AnnotationKey)
	if !ok {
		return nil
	}
	var a Annotation
	decoder := json.NewDecoder(strings.NewReader(text))
	decoder.DisallowUnknownFields() // a misspelt "normalized" would change what the values mean
	if !json.Valid([]byte(text)) || decoder.Decode(&a) != nil || !a.isValid() {
		return fmt.Errorf(`the %s of column %q is %.100q; give {"kind":"boxes","format":"xywh"} with xywh, xyxy or cxcywh, {"kind":"points"} with any "pairs" as in [[1,2],[3,4]], or {"kind":"mask"}`, protocol.AnnotationKey, path, text)
	}
	if a.Suits(f.DType) { // a client that casts a served column may leave its metadata on it
		f.Annotation = &a
	}
	return nil
}

// unifyAnnotations returns the annotation of a field that holds both a and b. It is upright only if all their values are.
func unifyAnnotations(path Path, a, b Field) (*Annotation, error) {
	switch {
	case a.Annotation == nil && b.Annotation == nil:
		return nil, nil
	case a.Annotation != nil && b.Annotation != nil && !a.Annotation.Agrees(*b.Annotation):
		return nil, fmt.Errorf("column %q holds %s in the first and %s in the second", path, a.Annotation, b.Annotation)
	}
	isUpright := func(f Field) bool { return f.DType == Null || (f.Annotation != nil && f.Annotation.Upright) }
	both := *cmp.Or(a.Annotation, b.Annotation)
	both.Upright = both.Upright && isUpright(a) && isUpright(b)
	if a.Annotation == nil || b.Annotation == nil {
		return &both, nil
	}
	paired, err := both.WithPairsOf(*b.Annotation)
	if err != nil {
		return nil, fmt.Errorf("in column %q, %w", path, err)
	}
	return paired, nil
}
