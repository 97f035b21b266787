package schema

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/flightsrv/flightsrv/protocol"
)

// Annotation is the stored form of a protocol.Annotation. It is a separate type because ids depend on its JSON.
type Annotation struct {
	Kind       string `json:"kind"`
	Format     string `json:"format,omitzero"`
	Normalized bool   `json:"normalized,omitzero"`
	Upright    bool   `json:"upright,omitzero"`
}

// String describes the annotation for people, as in "normalized xyxy boxes".
func (a Annotation) String() string { return protocol.Annotation(a).String() }

// Agrees reports whether the same values mean the same under both annotations.
func (a Annotation) Agrees(b Annotation) bool {
	a.Upright = b.Upright
	return a == b
}

// Suits reports whether a field of this dtype can hold such an annotation.
func (a Annotation) Suits(d DType) bool {
	return a.Kind == protocol.MaskAnnotation || d.IsNumber() || d == Null
}

func (a Annotation) isValid() bool {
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
		return fmt.Errorf(`the %s of column %q is %.100q; give {"kind":"boxes","format":"xywh"} with xywh, xyxy or cxcywh, {"kind":"points"} or {"kind":"mask"}`, protocol.AnnotationKey, path, text)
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
	return &both, nil
}
