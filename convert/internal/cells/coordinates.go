package cells

import (
	"encoding/binary"
	"math"

	"github.com/apache/arrow-go/v18/arrow/float16"

	"github.com/flightsrv/flightsrv/convert/internal/format/image/picture"
	"github.com/flightsrv/flightsrv/internal/fault"
	"github.com/flightsrv/flightsrv/protocol"
	"github.com/flightsrv/flightsrv/schema"
)

// FitsAnnotation reports whether n numbers make one box or point.
func FitsAnnotation(a *schema.Annotation, n int) bool {
	if a.Kind == protocol.BoxAnnotation {
		return n == 4
	}
	return n == 2 || n == 3
}

// AnnotationSize says what FitsAnnotation accepts.
func AnnotationSize(a *schema.Annotation) string {
	if a.Kind == protocol.BoxAnnotation {
		return "a box has 4"
	}
	return "a point has 2, or 3 with its visibility"
}

func isStill(m picture.Move) bool { return m == picture.Move{From: m.From, To: m.From} }

// moveCoordinates moves a box of the format, or a point if there is none.
func moveCoordinates(v []float64, format string, m picture.Move) {
	if len(v) == 3 && [3]float64(v) == [3]float64{} { // COCO's point without a label
		return
	}
	for axis, isMirrored := range m.Mirror {
		switch size := float64(m.From[axis]); {
		case !isMirrored:
		case format == protocol.XYXY:
			v[axis], v[axis+2] = size-v[axis+2], size-v[axis]
		case format == protocol.XYWH:
			v[axis] = size - v[axis] - v[axis+2]
		default:
			v[axis] = size - v[axis]
		}
	}
	if m.Transpose {
		m.From[0], m.From[1] = m.From[1], m.From[0]
	}
	for pair := v; len(pair) >= 2; pair = pair[2:] {
		if m.Transpose {
			pair[0], pair[1] = pair[1], pair[0]
		}
		for axis := range 2 {
			if m.To[axis] != m.From[axis] {
				pair[axis] = pair[axis] * float64(m.To[axis]) / float64(m.From[axis])
			}
		}
	}
}

// numbers is the values of a vector of integers or floats.
type numbers struct {
	bytes []byte
	dtype schema.DType
}

func (n numbers) len() int { return len(n.bytes) / n.dtype.Width() }

func (n numbers) at(i int) float64 {
	var word [8]byte
	width := n.dtype.Width()
	copy(word[:], n.bytes[i*width:][:width])
	switch bits, spare := binary.LittleEndian.Uint64(word[:]), 64-8*width; {
	case n.dtype == "float16":
		return float64(float16.FromBits(uint16(bits)).Float32())
	case n.dtype == "float32":
		return float64(math.Float32frombits(uint32(bits)))
	case n.dtype.IsFloat():
		return math.Float64frombits(bits)
	case n.dtype.IsSigned():
		return float64(int64(bits) << spare >> spare)
	default:
		return float64(bits)
	}
}

// set fails if the dtype is an integer that cannot hold the value.
func (n numbers) set(i int, value float64) error {
	bits := uint64(int64(value))
	switch n.dtype {
	case "float16":
		bits = uint64(float16.New(float32(value)).Uint16())
	case "float32":
		bits = uint64(math.Float32bits(float32(value)))
	case "float64":
		bits = math.Float64bits(value)
	}
	var word [8]byte
	binary.LittleEndian.PutUint64(word[:], bits)
	if copy(n.bytes[i*n.dtype.Width():], word[:n.dtype.Width()]); n.dtype.IsInteger() && n.at(i) != value {
		return fault.Errorf("to match the decoded image a value becomes %v, which %s cannot hold; give the column another type with %s", value, n.dtype, fault.Option("types"))
	}
	return nil
}
