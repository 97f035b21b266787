// Package yolo reads YOLO's label files. Each has a line for each object in one image: a class, and then
// coordinates as fractions of the image's size.
package yolo

import (
	"context"
	"errors"
	"fmt"
	"math"
	"os"
	"strconv"
	"strings"

	"github.com/flightsrv/flightsrv/convert/internal/format"
	"github.com/flightsrv/flightsrv/convert/internal/format/image/picture"
	"github.com/flightsrv/flightsrv/convert/internal/format/media"
	"github.com/flightsrv/flightsrv/convert/internal/format/objects"
	"github.com/flightsrv/flightsrv/convert/internal/format/text/chunk"
	"github.com/flightsrv/flightsrv/convert/internal/reading"
	"github.com/flightsrv/flightsrv/internal/fault"
	"github.com/flightsrv/flightsrv/internal/source"
	layout "github.com/flightsrv/flightsrv/internal/source/yolo"
)

// Reader declares the format of label files. Their rows need the images too, so package units reads them, with [Labels].
func Reader() format.Reader {
	return format.Reader{Survey: survey, Format: source.Format{Name: layout.LabelFormat, Kind: source.Annotations, Version: 2, Alias: layout.LabelFormat}}
}

// NamesReader declares the format of a data.yaml, and of a list of classes.
func NamesReader() format.Reader {
	return format.Reader{Format: source.Format{Name: layout.NamesFormat, Kind: source.Annotations, Version: 1}}
}

const boxValues = 5 // a class, a centre and a size

func survey(_ context.Context, f source.File, s format.Surveyor) (*format.Survey, error) {
	lines, err := readLines(f.Local(), s.Rules.Encoding)
	found := &format.Survey{}
	for _, line := range lines {
		found.HasOutlines = found.HasOutlines || len(valuesOf(line)) > boxValues
	}
	return found, err
}

func readLines(local, encoding string) ([]string, error) {
	text, err := chunk.ReadAll(local, encoding)
	return strings.Split(strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(string(text)), "\n"), err
}

func valuesOf(line string) []string {
	line, _, _ = strings.Cut(line, "#")
	return strings.Fields(line)
}

// ReadNames reads a data.yaml, or a list with a class on each line. The file's Local must be set.
func ReadNames(f source.File, encoding string) (config layout.Config, _ error) {
	lines, err := readLines(f.Local(), encoding)
	if err != nil {
		return config, err
	} else if layout.IsYAML(f.Path) {
		return layout.ParseConfig([]byte(strings.Join(lines, "\n")))
	}
	for len(lines) > 0 && strings.TrimSpace(lines[len(lines)-1]) == "" {
		lines = lines[:len(lines)-1]
	}
	if len(lines) == 0 {
		return config, errors.New("it is empty; write a class's name on each line, or remove it")
	}
	for n, line := range lines {
		if strings.TrimSpace(line) == "" { // tools differ in whether they count it
			return config, fmt.Errorf("line %d is empty, so the numbers of the classes after it are not clear; remove it, or write a name there", n+1)
		}
		config.Classes = append(config.Classes, strings.TrimSpace(line))
	}
	return config, nil
}

// Labels reads the label files of one dataset.
type Labels struct {
	layout.Config
	Rules *reading.Rules
}

// Layout returns the dataset's columns. hasOutlines says that some line has more than a box.
func (l Labels) Layout(hasOutlines bool) objects.Layout {
	if l.Keypoints != nil {
		return objects.Layout{Upright: true, Keypoints: l.Keypoints[0], KeypointSize: l.Keypoints[1], Pairs: l.Pairs}
	}
	return objects.Layout{Upright: true, Polygons: hasOutlines}
}

// Read returns the row of an image and its label file, which is zero if it has none.
func (l Labels) Read(_ int, files []source.File) (image objects.Image, err error) {
	photo, label := files[0], files[1]
	if image.Width, image.Height, err = l.uprightSize(photo.Local()); err != nil {
		return image, format.FileError{Err: source.Error(photo.Path, err)}
	} else if label.Local() == "" || image.Width == 0 {
		return image, nil
	}
	lines, err := readLines(label.Local(), l.Rules.Encoding)
	for n := 0; err == nil && n < len(lines); n++ {
		if values := valuesOf(lines[n]); len(values) > 0 {
			var o objects.Object
			if o, err = l.object(values, float64(image.Width), float64(image.Height)); err != nil {
				err = fmt.Errorf("line %d: %w", n+1, err)
			}
			image.Objects = append(image.Objects, o)
		}
	}
	if err != nil {
		return image, format.FileError{Err: source.Error(label.Path, err)}
	}
	return image, nil
}

// uprightSize applies the EXIF orientation, as Ultralytics does. It returns zeros for a bad file whose row will be skipped.
func (l Labels) uprightSize(local string) (width, height int64, _ error) {
	data, err := os.ReadFile(local)
	if err != nil {
		return 0, 0, err
	}
	shape := picture.Decoder{Upright: true, Wide: true}.Shape(string(data))
	if shape == nil && l.Rules.SkipsBadRows() && media.Check(string(data), media.Image) != nil {
		return 0, 0, nil
	} else if shape == nil {
		return 0, 0, fault.Errorf("its size cannot be read from its header; save it again, or leave it out with %s", fault.Option("exclude"))
	}
	return int64(shape[1]), int64(shape[0]), nil
}

func (l Labels) object(values []string, width, height float64) (o objects.Object, err error) {
	numbers := make([]float64, len(values))
	for i, value := range values {
		if numbers[i], err = strconv.ParseFloat(value, 64); err != nil || !(math.Abs(numbers[i]) <= math.MaxInt32) {
			return o, fault.Errorf("%.40q is not a number; write a class's number and its coordinates, with spaces between them and . as the decimal mark, or if the file is a caption, pass %s", value, fault.Option("per_file", true))
		}
	}
	switch o.Label = int(numbers[0]); {
	case o.Label < 0 || float64(o.Label) != numbers[0]:
		return o, fmt.Errorf("%s is no class; number the classes from 0", values[0])
	case l.Classes != nil && o.Label >= len(l.Classes):
		return o, fmt.Errorf("there is no class %d, since only %d have names, numbered from 0; correct the line or the names", o.Label, len(l.Classes))
	}
	switch n := len(numbers); {
	case l.Keypoints != nil && n != boxValues+l.Keypoints[0]*l.Keypoints[1]:
		return o, fmt.Errorf(`it has %d numbers, but a class, a box and the "kpt_shape" %v make %d; correct one of them`, n, l.Keypoints, boxValues+l.Keypoints[0]*l.Keypoints[1])
	case l.Keypoints != nil:
		if o.Keypoints, err = toPixels(numbers[boxValues:], l.Keypoints[1], width, height); err != nil {
			return o, err
		}
	case n < boxValues || n%2 == 0:
		return o, fmt.Errorf(`it has %d numbers; give a class, and then a box's centre and size or a polygon's points; keypoints need a "kpt_shape" in a data.yaml`, n)
	case n > boxValues:
		polygon, err := toPixels(numbers[1:], 2, width, height)
		if err != nil {
			return o, fmt.Errorf(`%w; keypoints need a "kpt_shape" in a data.yaml`, err)
		}
		o.Polygons, o.Box = [][]float64{polygon}, objects.BoxAround(polygon)
		return o, nil
	}
	box, err := toPixels(numbers[1:boxValues], 2, width, height)
	if err != nil {
		return o, err
	} else if box[2] < 0 || box[3] < 0 {
		return o, errors.New("its box has a negative size; give a centre, a width and a height")
	}
	o.Box = [4]float64{box[0] - box[2]/2, box[1] - box[3]/2, box[2], box[3]}
	return o, nil
}

// toPixels scales points of size numbers each, in place. Tools let a point lie a little outside the image, and
// some write -1 for one that is missing.
func toPixels(numbers []float64, size int, width, height float64) ([]float64, error) {
	for i, number := range numbers {
		if i%size == 2 { // a visibility
			continue
		} else if number < -1 || number > 1.5 {
			return nil, fmt.Errorf("%v is no fraction of the image's size; divide pixels by the width or the height", number)
		}
		numbers[i] *= []float64{width, height}[i%size]
	}
	return numbers, nil
}
