package cells

import (
	"errors"
	"image"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/flightsrv/flightsrv/convert/internal/format/image/picture"
	"github.com/flightsrv/flightsrv/internal/column/fromarrow"
	"github.com/flightsrv/flightsrv/internal/column/vector"
	"github.com/flightsrv/flightsrv/internal/fault"
	"github.com/flightsrv/flightsrv/schema"
)

// Geometry says which columns follow the images of their row, as those are turned and resized.
type Geometry struct {
	Images    []schema.Path // among the fields that are read
	Encodings []Encoding    // of each
	EXIF      *bool         // the option

	// These are among the output columns.
	Annotated []Annotated
	Sizes     []int // the indexes of "width" and "height", or nil
}

// Annotated is a field of boxes or points.
type Annotated struct {
	Path  schema.Path
	Group int // how many numbers make one, if a declared shape says so
}

// Follower applies a Geometry to the batches of one segment.
type Follower struct {
	*Geometry
	fields []schema.Field
	files  *Files

	sizes  [2]fromarrow.Reader // as the source has them
	scenes []*scene            // for each row of the batch, once it is needed
}

// NewFollower takes the fields that are read, and the output columns.
func NewFollower(g *Geometry, read, outputs []schema.Field) *Follower {
	return &Follower{Geometry: g, fields: outputs, files: NewFiles(read, g.Images)}
}

// Wrap replaces the readers of those output columns that follow the images of a batch.
func (f *Follower) Wrap(readers []fromarrow.Reader, declared []arrow.Field, columns []arrow.Array) {
	f.files.SetBatch(declared, columns)
	f.scenes = make([]*scene, columns[0].Len())
	for axis, i := range f.Sizes {
		f.sizes[axis] = readers[i]
		readers[i] = sizeReader{readers[i], f, f.fields[i].DType, axis}
	}
	for _, a := range f.Annotated {
		i := slices.Index(schema.Names(f.fields), a.Path[0])
		readers[i] = annotationReader{readers[i], f, &f.fields[i], a}
	}
}

// scene is what is known of one row's images.
type scene struct {
	frames   []picture.Frame
	images   []int       // for each frame, an index into Images
	declared image.Point // by the columns "width" and "height", or zero
}

func (f *Follower) scene(row int) *scene {
	if f.scenes[row] != nil {
		return f.scenes[row]
	}
	s := &scene{}
	for _, file := range f.files.In(row) {
		if frame, ok := f.Encodings[file.Field].imageDecoder().Frame(file.Data); ok { // decoding reports a bad header
			s.frames, s.images = append(s.frames, frame), append(s.images, file.Field)
		}
	}
	if f.Sizes != nil {
		s.declared = image.Pt(f.declaredSize(0, row), f.declaredSize(1, row))
	}
	f.scenes[row] = s
	return s
}

// declaredSize returns 0 unless the row has a whole number.
func (f *Follower) declaredSize(axis, row int) int {
	field := f.fields[f.Sizes[axis]]
	v := vector.New(field)
	if f.sizes[axis].AppendTo(v, row, row+1) != nil || v.Nulls > 0 {
		return 0
	}
	if size := (numbers{v.Values, field.DType}).at(0); size == float64(int32(size)) {
		return int(size)
	}
	return 0
}

// move returns how a row's annotations follow its images. The row must have one.
func (f *Follower) move(row int, a *schema.Annotation) (picture.Move, error) {
	s := f.scene(row)
	var moves []picture.Move
	for n, frame := range s.frames {
		path, isTurned := f.Images[s.images[n]], f.Encodings[s.images[n]].Upright
		isDeclared := s.declared.X > 0 && s.declared.Y > 0
		if isDeclared && s.declared != frame.Stored && s.declared != frame.Upright && !a.Normalized && f.Encodings[s.images[n]].Resize != nil {
			return picture.Move{}, fault.Errorf("the row's width and height are %d and %d, but those of its image in %q are %d and %d, so the scale of the %s is not known; "+
				"correct the row, or if the %[6]s are in the file's own pixels, leave out width and height with %s", s.declared.X, s.declared.Y, path, frame.Upright.X, frame.Upright.Y, a.Kind, fault.Option("columns"))
		}
		isUpright := a.Upright || isTurned
		if isTurned && frame.HasTag() && !a.Upright && f.EXIF == nil {
			if isUpright = s.declared == frame.Upright; isUpright == (s.declared == frame.Stored) {
				return picture.Move{}, fault.Errorf("its EXIF tag turns the image in %q, and no width and height tell whether the %s refer to the upright or the stored picture; "+
					"pass %s if to the upright one, or %s to leave the pictures as they are stored", path, a.Kind, fault.Option("exif", true), fault.Option("exif", false))
			}
		}
		move := frame.Move(isUpright, isTurned)
		if a.Normalized {
			move.From, move.To = [2]int{1, 1}, [2]int{1, 1}
		}
		if moves = append(moves, move); move != moves[0] && (!isStill(move) || !isStill(moves[0])) {
			return move, fault.Errorf("the row's images in %q and %q differ in size or orientation, so it is not known which the %s belong to; give %s only theirs",
				f.Images[s.images[0]], path, a.Kind, fault.Option("decode"))
		}
	}
	return moves[0], nil
}

// sizeReader gives the size of the decoded image, in each row that declares the size of its file.
type sizeReader struct {
	fromarrow.Reader
	follower *Follower
	dtype    schema.DType
	axis     int
}

func (r sizeReader) AppendTo(v *vector.Vector, lo, hi int) error {
	for row := lo; row < hi; row++ {
		start, s := len(v.Values), r.follower.scene(row)
		if err := r.Reader.AppendTo(v, row, row+1); err != nil {
			return err
		}
		i := slices.IndexFunc(s.frames, func(f picture.Frame) bool { return s.declared == f.Stored || s.declared == f.Upright })
		if i < 0 {
			continue
		}
		size := [2]int{s.frames[i].Result.X, s.frames[i].Result.Y}[r.axis]
		if err := (numbers{v.Values[start:], r.dtype}).set(0, float64(size)); err != nil {
			return err
		}
	}
	return nil
}

// annotationReader moves the coordinates in one field of a column, once they are copied.
type annotationReader struct {
	fromarrow.Reader
	follower *Follower
	column   *schema.Field
	Annotated
}

func (r annotationReader) AppendTo(v *vector.Vector, lo, hi int) error {
	field, inner := r.column, v
	for _, name := range r.Path[1:] {
		i := slices.Index(schema.Names(field.Fields), name)
		field, inner = &field.Fields[i], inner.Elements(field.ListDepth()).Children[i]
	}
	lists, leaf := inner.Elements(len(field.Shape)-1), inner.Elements(len(field.Shape))
	for row := lo; row < hi; row++ {
		firstList, start, nulls := lists.Lengths.N, len(leaf.Values), leaf.Nulls
		if err := r.Reader.AppendTo(v, row, row+1); err != nil {
			return err
		} else if len(leaf.Values) == start || r.follower.scene(row).frames == nil {
			continue
		}
		move, err := r.follower.move(row, field.Annotation)
		if err == nil && !isStill(move) {
			if leaf.Nulls > nulls {
				err = errors.New("a coordinate is null; drop its box or point, or give it NaN")
			}
			for i := firstList; err == nil && i < lists.Lengths.N; i++ {
				end := start + lists.Lengths.At(i)*leaf.Width
				err, start = r.moveList(numbers{leaf.Values[start:end], field.DType}, field.Annotation, move), end
			}
		}
		if err != nil {
			return &vector.RowError{Column: r.Path[1:], Reason: fault.TextOf(err)}
		}
	}
	return nil
}

func (r annotationReader) moveList(list numbers, a *schema.Annotation, move picture.Move) error {
	n := list.len()
	group := n
	if r.Group > 0 && n%r.Group == 0 {
		group = r.Group
	}
	if n > 0 && !FitsAnnotation(a, group) {
		return fault.Errorf("it has a list of %d numbers, and %s; if the list holds several, give it a shape with %s", n, AnnotationSize(a), fault.Option("shapes"))
	}
	var buffer [4]float64
	for at := 0; at < n; at += group {
		values := buffer[:group]
		for i := range values {
			values[i] = list.at(at + i)
		}
		moveCoordinates(values, a.Format, move)
		for i, value := range values {
			if err := list.set(at+i, value); err != nil {
				return err
			}
		}
	}
	return nil
}
