package coco

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"strconv"
	"strings"

	"github.com/flightsrv/flightsrv/convert/internal/format/objects"
	outline "github.com/flightsrv/flightsrv/internal/source/coco"
)

// image is an element of the list "images".
type image struct {
	ID            id
	Name          string `json:"file_name"`
	Width, Height whole
}

// annotation is an element of the list "annotations": an object, a caption, or both.
type annotation struct {
	Image        id       `json:"image_id"`
	Category     *whole   `json:"category_id"`
	Box          []number `json:"bbox"`
	Area         *number
	Crowd        whole `json:"iscrowd"`
	Segmentation json.RawMessage
	Keypoints    []number
	Caption      *string
	Segments     json.RawMessage `json:"segments_info"`
}

func decode(element json.RawMessage, into any) error {
	err := json.Unmarshal(element, into)
	if wrong, ok := errors.AsType[*json.UnmarshalTypeError](err); ok && wrong.Field != "" {
		return fmt.Errorf("its %q cannot be a JSON %s; correct it", strings.ToLower(wrong.Field), wrong.Value)
	} else if ok {
		return fmt.Errorf("it has a JSON %s where COCO has none; correct it", wrong.Value)
	}
	return err
}

func (a annotation) check() error {
	switch {
	case a.Segments != nil:
		return errors.New("it is panoptic, and its ids are in a PNG file; convert the file of instances, or the folders of images and masks")
	case a.Image == "" || (a.Category == nil && (a.Caption == nil || len(a.Box) > 0)):
		return errors.New(`it needs an "image_id", and a "category_id" unless it is only a "caption"`)
	case a.Category != nil && len(a.Box) != 4 && (len(a.Box) > 0 || !a.hasPolygons()):
		return fmt.Errorf(`its "bbox" has %d numbers; give x, y, width and height`, len(a.Box))
	case len(a.Keypoints)%3 != 0:
		return fmt.Errorf(`its "keypoints" has %d numbers; give x, y and a visibility for each`, len(a.Keypoints))
	}
	return nil
}

func (a annotation) hasRLE() bool {
	return bytes.HasPrefix(a.Segmentation, []byte("{")) && a.hasNumbers()
}

func (a annotation) hasPolygons() bool { return !a.hasRLE() && a.hasNumbers() }

// hasNumbers is false for [], [[]] and the like, which tools write for an object that has only a box.
func (a annotation) hasNumbers() bool { return bytes.ContainsAny(a.Segmentation, "0123456789") }

func (a annotation) object(categories outline.Categories) (o objects.Object, err error) {
	o = objects.Object{Category: int64(*a.Category), Crowd: int64(a.Crowd), Keypoints: floats(a.Keypoints)}
	o.Label, _ = categories.Label(o.Category) // the scan has checked it
	if a.hasRLE() {
		var compact bytes.Buffer
		err = json.Compact(&compact, a.Segmentation)
		o.RLE = compact.String()
	} else if a.hasPolygons() {
		o.Polygons, err = a.polygons()
	}
	if err != nil {
		return o, err
	}
	if len(a.Box) == 0 {
		o.Box = objects.BoxAround(o.Polygons...)
	} else {
		o.Box = [4]float64(floats(a.Box))
	}
	if o.Area = o.Box[2] * o.Box[3]; a.Area != nil {
		o.Area = float64(*a.Area)
	}
	return o, nil
}

func (a annotation) polygons() (all [][]float64, _ error) {
	errForm := errors.New(`its "segmentation" is neither RLE nor a list of polygons, each as [x, y, x, y, …]; correct it`)
	var given [][]number
	if json.Unmarshal(a.Segmentation, &given) != nil {
		if given = make([][]number, 1); json.Unmarshal(a.Segmentation, &given[0]) != nil { // one polygon, with no list around it
			return nil, errForm
		}
	}
	for _, polygon := range given {
		if len(polygon)%2 != 0 {
			return nil, errForm
		} else if len(polygon) > 0 {
			all = append(all, floats(polygon))
		}
	}
	return all, nil
}

// number is a coordinate. Some tools write it in quotes.
type number float64

func (n *number) UnmarshalJSON(data []byte) error {
	value, err := strconv.ParseFloat(string(bytes.Trim(data, `"`)), 64)
	if *n = number(value); err != nil || !(math.Abs(value) <= math.MaxFloat32) {
		return fmt.Errorf("%.40s is not a number that float32 holds; correct it", data)
	}
	return nil
}

func floats(numbers []number) []float64 {
	values := make([]float64, len(numbers))
	for i, n := range numbers {
		values[i] = float64(n)
	}
	return values
}

// whole is a whole number, which may also be written as 7.0, "7" or a boolean. A null is 0.
type whole int64

func (w *whole) UnmarshalJSON(data []byte) error {
	text := string(bytes.Trim(data, `"`))
	value, ok := outline.Whole(json.Number(text))
	switch *w = whole(value); {
	case text == "true":
		*w = 1
	case !ok && text != "false" && text != "null":
		return fmt.Errorf("%.40s is not a whole number; correct it", data)
	}
	return nil
}

// id is an image's id as text, so that 7, 7.0 and "7" are the same.
type id string

func (i *id) UnmarshalJSON(data []byte) error {
	if value, ok := outline.Whole(json.Number(data)); ok {
		*i = id(strconv.FormatInt(value, 10))
	} else if json.Unmarshal(data, (*string)(i)) != nil {
		*i = id(data) // a number too large for int64
	}
	return nil
}

func (i id) isWhole() bool {
	value, err := strconv.ParseInt(string(i), 10, 64)
	return err == nil && strconv.FormatInt(value, 10) == string(i)
}
