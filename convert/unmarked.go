package convert

import (
	"slices"
	"strings"

	"github.com/flightsrv/flightsrv/convert/internal/cells"
	"github.com/flightsrv/flightsrv/convert/internal/reading"
	"github.com/flightsrv/flightsrv/internal/fault"
	"github.com/flightsrv/flightsrv/protocol"
	"github.com/flightsrv/flightsrv/schema"
)

// checkNoneLeftBehind fails if resizing would not change a field that seems to describe the image.
func (c *conversion) checkNoneLeftBehind(r *reading.Rules) error {
	if r.Resize == nil {
		return nil
	}
	for path, f := range schema.All(c.fields) {
		if c.encodingOf(path).Kind == cells.Image {
			continue
		} else if err := c.checkMask(path, f, r); err != nil {
			return err
		} else if err := checkCoordinates(path, f, r); err != nil {
			return err
		} else if err := checkBoxParts(path, f.Fields, r); err != nil {
			return err
		}
	}
	return checkBoxParts(nil, c.fields, r)
}

// checkMask fails for an array of masks. Files of masks only bring a warning, since a reader scales them to their image.
func (c *conversion) checkMask(path schema.Path, f *schema.Field, r *reading.Rules) error {
	name, rank := strings.ToLower(path[len(path)-1]), len(f.Shape)
	isMask := name == "mask" || name == "masks"
	if f.Annotation != nil {
		isMask = f.Annotation.Kind == protocol.MaskAnnotation
	}
	switch {
	case !isMask:
	case cells.MayBeImage(f):
		c.warn(fault.Textf("the masks in %q stay encoded, and keep their size; to resize them too, add %s", path, fault.Option("decode", map[string]string{path.String(): "index"})))
	case (f.DType.IsNumber() || f.DType == schema.Bool) && rank >= 2 && !slices.Equal(f.Shape[rank-2:], schema.Shape(r.Resize)):
		return fault.Errorf("column %q holds masks as arrays, which would no longer fit the resized images; leave out %s and %s, and let a reader's flightsrv.Image resize both, or leave the masks out with %s",
			path, fault.Option("decode"), fault.Option("resize"), fault.Option("columns"))
	}
	return nil
}

// checkCoordinates fails for an unmarked field whose name ends in a word for boxes, points or outlines.
func checkCoordinates(path schema.Path, f *schema.Field, r *reading.Rules) error {
	name := path.String()
	word := strings.ToLower(name[strings.LastIndexAny(name, "._")+1:])
	is := func(words ...string) bool { return slices.Contains(words, word) }
	isOutline := is("segmentation", "segmentations", "polygon", "polygons")

	var kind string
	switch {
	case f.Annotation != nil:
		return nil
	case is("box", "boxes", "bbox", "bboxes") && !r.Boxes.IsOff():
		kind = protocol.BoxAnnotation
	case (isOutline || is("keypoints", "points", "landmarks")) && !r.Points.IsOff():
		kind = protocol.PointAnnotation
	default:
		return nil
	}
	isArray := f.DType.IsNumber() && len(f.Shape) > 0
	isText := f.DType == schema.JSON || (f.DType.IsText() && (isOutline || is("bbox", "bboxes", "keypoints"))) // "box" or "landmarks" may be prose
	isRLE := isOutline && slices.Contains(schema.Names(f.Fields), "counts")
	switch {
	case isArray && kind == protocol.BoxAnnotation:
		return fault.Errorf("column %q looks like boxes, which would no longer fit the resized images; to rescale them, pass %s and their %s, or to leave them as they are, %s",
			name, fault.Option(kind, []string{name}), fault.Option("box_format"), fault.Option(kind, false))
	case isArray && !isOutline:
		return fault.Errorf("column %q looks like points, which would no longer fit the resized images; to rescale them, pass %s, or to leave them as they are, %s",
			name, fault.Option(kind, []string{name}), fault.Option(kind, false))
	case isArray:
		return fault.Errorf("column %q looks like outlines, which would no longer fit the resized images; if its innermost lists are [x, y], pass %s to rescale them; otherwise leave out %s, or to leave them as they are, pass %s",
			name, fault.Option(kind, []string{name}), fault.Option("resize"), fault.Option(kind, false))
	case isText || isRLE:
		return fault.Errorf("column %q looks like annotations, but holds no lists of coordinates, so it cannot follow the resized images; leave out %s, or to leave it as it is, pass %s",
			name, fault.Option("resize"), fault.Option(kind, false))
	}
	return nil
}

// checkBoxParts fails if four of the fields of a struct, or four columns, are the numbers of a box.
func checkBoxParts(parent schema.Path, fields []schema.Field, r *reading.Rules) error {
	parts, format := boxParts(fields)
	if parts == nil || r.Boxes.IsOff() {
		return nil
	}
	names := schema.Names(parts)
	if parent != nil || slices.ContainsFunc(parts, func(f schema.Field) bool { return len(f.Shape) > 0 }) { // a stack of these has no box as its innermost list
		for i, name := range names {
			names[i] = parent.Child(name).String()
		}
		return fault.Errorf("the columns %q look like boxes, which would no longer fit the resized images; store each box as a list of four numbers and name that with %s, leave out %s, or to leave them as they are, pass %s",
			names, fault.Option("boxes"), fault.Option("resize"), fault.Option("boxes", false))
	}
	return fault.Errorf("the columns %q look like a box, which would no longer fit the resized image; to rescale it, pass %s, %s and %s, or to leave it as it is, %s",
		names, fault.Option("stack", map[string][]string{"box": names}), fault.Option("boxes", []string{"box"}), fault.Option("box_format", format), fault.Option("boxes", false))
}

// boxParts returns four fields that are named as the numbers of a box, perhaps after a common prefix, and the box's format.
func boxParts(fields []schema.Field) ([]schema.Field, string) {
	var names []string
	byName := make(map[string]schema.Field)
	for _, f := range fields {
		if (f.DType.IsNumber() || f.DType.IsText()) && f.Annotation == nil { // XML gives its numbers as text
			name := strings.NewReplacer("_", "", "-", "", " ", "").Replace(strings.ToLower(f.Name))
			names, byName[name] = append(names, name), f
		}
	}
	for _, set := range []struct{ words, format string }{
		{"xmin ymin xmax ymax", protocol.XYXY}, {"minx miny maxx maxy", protocol.XYXY}, {"x0 y0 x1 y1", protocol.XYXY},
		{"x1 y1 x2 y2", protocol.XYXY}, {"left top right bottom", protocol.XYXY}, {"x y w h", protocol.XYWH},
	} {
		words := strings.Fields(set.words)
		for _, name := range names {
			prefix, isFirst := strings.CutSuffix(name, words[0])
			var parts []schema.Field
			for _, word := range words {
				if f, found := byName[prefix+word]; found && isFirst {
					parts = append(parts, f)
				}
			}
			if len(parts) == len(words) {
				return parts, set.format
			}
		}
	}
	return nil, ""
}
