package picture

import "image"

// Frame says where decoding puts an image's pixels.
type Frame struct {
	Stored, Upright, Result image.Point // its sizes

	tag orientation // even if it is not applied
}

// Frame reads the header alone. If that is bad, it returns false.
func (d Decoder) Frame(data string) (Frame, bool) {
	h, err := d.header(data)
	if err != nil {
		return Frame{}, false
	}
	f := Frame{Stored: image.Pt(h.width, h.height), Result: h.result, tag: orientationOf(h.format, data)}
	if h.orientation.transpose {
		f.Stored = transposed(f.Stored)
	}
	if f.Upright = f.Stored; f.tag.transpose {
		f.Upright = transposed(f.Stored)
	}
	return f, true
}

func transposed(p image.Point) image.Point { return image.Pt(p.Y, p.X) }

// HasTag reports whether the upright image differs from the stored one.
func (f Frame) HasTag() bool { return f.tag != orientation{} }

// Move mirrors coordinates, then swaps their axes, and then scales them.
type Move struct {
	From, To  [2]int // the width and the height
	Mirror    [2]bool
	Transpose bool
}

// Move returns how coordinates get to the result. They are of the upright or the stored image, and so is the result.
func (f Frame) Move(fromUpright, toUpright bool) Move {
	from, o := f.Stored, f.tag
	if fromUpright {
		from = f.Upright
	}
	if fromUpright == toUpright {
		o = orientation{}
	} else if fromUpright && o.transpose { // the way back
		o.mirrorX, o.mirrorY = o.mirrorY, o.mirrorX
	}
	return Move{From: [2]int{from.X, from.Y}, To: [2]int{f.Result.X, f.Result.Y}, Mirror: [2]bool{o.mirrorX, o.mirrorY}, Transpose: o.transpose}
}
