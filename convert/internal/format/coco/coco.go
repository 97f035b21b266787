// Package coco reads COCO's JSON as one row for each image.
//
// A file lists its annotations in any order. So one pass copies them to the disk and notes where those of each
// image are, and each row then reads its own.
package coco

import (
	"bufio"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"slices"
	"unicode/utf8"

	"github.com/flightsrv/flightsrv/convert/internal/format"
	"github.com/flightsrv/flightsrv/convert/internal/format/objects"
	"github.com/flightsrv/flightsrv/convert/internal/format/text/chunk"
	"github.com/flightsrv/flightsrv/internal/fault"
	"github.com/flightsrv/flightsrv/internal/source"
	outline "github.com/flightsrv/flightsrv/internal/source/coco"
)

// Reader declares the format. Its rows need the images too, so package units reads it, with [Scan].
func Reader() format.Reader {
	return format.Reader{Format: source.Format{Name: outline.Format, Kind: source.Annotations, Version: 2, Alias: outline.Format}}
}

// File is a COCO file that has been scanned.
type File struct {
	path       string
	images     []image
	categories outline.Categories
	pairs      [][][]int // for each category that names its keypoints
	layout     objects.Layout

	copies *os.File
	spans  map[id][]span  // of each image's annotations, among the copies
	used   map[int64]bool // the ids of categories
}

type span struct {
	start int64
	size  int
}

// Scan reads a file whose Local is set. It appends to scratch, which must stay open.
func Scan(ctx context.Context, file source.File, encoding string, scratch *os.File, warn func(fault.Text)) (*File, error) {
	f := &File{path: file.Path, copies: scratch, spans: make(map[id][]span), used: make(map[int64]bool), layout: objects.Layout{COCO: true, KeypointSize: 3}}
	text, err := chunk.Open(file.Local(), encoding)
	if err != nil {
		return nil, err
	}
	defer text.File.Close()
	end, err := scratch.Seek(0, io.SeekCurrent)
	if err != nil {
		return nil, err
	}
	copies := bufio.NewWriter(scratch)
	checked := func(add func(json.RawMessage) error) func(json.RawMessage) error {
		return func(element json.RawMessage) error {
			if !utf8.Valid(element) {
				return fault.Errorf("it cannot be read as text; save the file as UTF-8, or pass %s with its encoding, such as windows-1252", fault.Option("encoding"))
			}
			return cmp.Or(ctx.Err(), add(element))
		}
	}
	err = outline.Walk(withoutBOM(text), outline.Lists{
		"images":     checked(f.addImage),
		"categories": checked(f.addCategory),
		"annotations": checked(func(element json.RawMessage) error {
			if len(f.spans) == 0 {
				f.warnOfOtherKeys(element, warn)
			}
			at := span{end, len(element)}
			end += int64(len(element))
			_, err := copies.Write(element)
			return cmp.Or(err, f.addAnnotation(element, at))
		}),
	})
	if errors.Is(err, outline.ErrMore) {
		err = fault.Errorf("it starts as a COCO file does, but %w; to read it as JSON Lines, pass %s", err, fault.Option("format", "json"))
	}
	if err = cmp.Or(err, copies.Flush()); err != nil {
		return nil, err
	}
	return f, f.checkReferences(warn)
}

func withoutBOM(text io.Reader) io.Reader {
	buffered := bufio.NewReader(text)
	if head, _ := buffered.Peek(len(chunk.BOM)); string(head) == chunk.BOM { // the next read repeats any error
		_, _ = buffered.Discard(len(head))
	}
	return buffered
}

func (f *File) addImage(element json.RawMessage) error {
	var i image
	if err := decode(element, &i); err != nil {
		return err
	} else if i.ID == "" || i.Name == "" {
		return errors.New(`it needs an "id" and a "file_name"`)
	}
	f.images, f.layout.TextIDs = append(f.images, i), f.layout.TextIDs || !i.ID.isWhole()
	return nil
}

func (f *File) addAnnotation(element json.RawMessage, at span) error {
	var a annotation
	if err := decode(element, &a); err != nil {
		return err
	} else if err := a.check(); err != nil {
		return err
	}
	f.spans[a.Image] = append(f.spans[a.Image], at)
	l := &f.layout
	if l.Captions = l.Captions || a.Caption != nil; a.Category != nil {
		f.used[int64(*a.Category)] = true
		l.Polygons, l.RLE, l.Keypoints = l.Polygons || a.hasPolygons(), l.RLE || a.hasRLE(), max(l.Keypoints, len(a.Keypoints)/3)
	}
	return nil
}

// warnOfOtherKeys looks at one annotation, since a tool writes the same keys in all.
func (f *File) warnOfOtherKeys(element json.RawMessage, warn func(fault.Text)) {
	var values map[string]json.RawMessage
	_ = json.Unmarshal(element, &values) // addAnnotation reports the error
	for _, key := range []string{"id", "image_id", "category_id", "bbox", "area", "iscrowd", "segmentation", "keypoints", "num_keypoints", "caption"} {
		delete(values, key)
	}
	if len(values) > 0 {
		warn(fault.Textf("the annotations of %q have the keys %.40q, which are not COCO's and are left out", f.path, slices.Sorted(maps.Keys(values))))
	}
}

// checkReferences fails unless each id stands for one image or category. Annotations of images that are not listed
// only bring a warning, since people make a subset by shortening that list.
func (f *File) checkReferences(warn func(fault.Text)) error {
	for _, category := range slices.Sorted(maps.Keys(f.used)) {
		if _, isKnown := f.categories.Label(category); !isKnown {
			return fmt.Errorf(`an annotation has the "category_id" %d, which is not among its "categories"; add it there`, category)
		}
	}
	names := make(map[id]string, len(f.images))
	for _, i := range f.images {
		if other, isTaken := names[i.ID]; isTaken {
			return fmt.Errorf("the images %q and %q both have the id %s, so their annotations cannot be told apart; give each its own", other, i.Name, i.ID)
		}
		names[i.ID] = i.Name
	}
	var unknown []id
	for image := range f.spans {
		if _, isKnown := names[image]; !isKnown {
			unknown = append(unknown, image)
		}
	}
	if len(unknown) > 0 && len(unknown) == len(f.spans) {
		return fmt.Errorf(`no annotation's "image_id", such as %s, is the "id" of an image; correct them`, slices.Min(unknown))
	} else if len(unknown) > 0 {
		warn(fault.Textf("%q has annotations for %d images that it does not list, such as the id %s; they are left out", f.path, len(unknown), slices.Min(unknown)))
	}
	return nil
}

// Names returns the file name of each row's image.
func (f *File) Names() []string {
	names := make([]string, len(f.images))
	for row, i := range f.images {
		names[row] = i.Name
	}
	return names
}

// Classes returns the name of each label.
func (f *File) Classes() []string { return f.categories.Names() }

// Layout returns one that holds the rows of all the files.
func Layout(files []*File, warn func(fault.Text)) objects.Layout {
	all, hasCategories := files[0].layout, false
	for _, f := range files {
		l := f.layout
		all.TextIDs, all.Captions, all.Polygons, all.RLE = all.TextIDs || l.TextIDs, all.Captions || l.Captions, all.Polygons || l.Polygons, all.RLE || l.RLE
		all.Keypoints, hasCategories = max(all.Keypoints, l.Keypoints), hasCategories || len(f.categories) > 0
	}
	all.NoObjects, all.Pairs = all.Captions && !hasCategories, commonPairs(files, all.Keypoints, warn)
	return all
}

// Read returns a row. It is safe for concurrent use.
func (f *File) Read(row int, _ []source.File) (objects.Image, error) {
	i := f.images[row]
	result := objects.Image{ID: string(i.ID), Width: int64(i.Width), Height: int64(i.Height)}
	for _, at := range f.spans[i.ID] {
		element := make([]byte, at.size)
		if _, err := f.copies.ReadAt(element, at.start); err != nil {
			return result, err
		}
		var a annotation
		err := decode(element, &a)
		if a.Caption != nil {
			result.Captions = append(result.Captions, *a.Caption)
		}
		if err == nil && a.Category != nil {
			var o objects.Object
			o, err = a.object(f.categories)
			result.Objects = append(result.Objects, o)
		}
		if err != nil {
			return result, format.FileError{Err: source.Errorf(f.path, "an annotation of the image %q: %w", i.Name, err)}
		}
	}
	return result, nil
}
