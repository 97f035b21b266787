package gather

import (
	"sort"

	"github.com/flightsrv/flightsrv/internal/part"
)

// A copy from a random place begins with a long wait for memory. So each asks for one that lies
// further on, and the waits overlap.
const (
	bytesAhead = 4 << 10
	spansAhead = 16
	burst      = 4 * cacheLine // some processors drop what is asked for beyond this at a time
)

// spans are the places in pages of a leaf's values, in the batch's order.
type spans struct {
	codec  part.Codec
	list   []span
	values int
	last   *part.Page // of the last span
}

// span is a range of a page's values, which so many others of the batch come before.
type span struct {
	page   []byte
	lo, hi int32
	before int
}

func (s *spans) reset() { s.list, s.values = s.list[:0], 0 }

func (s *spans) add(page *part.Page, lo, hi int) {
	if last := len(s.list) - 1; last >= 0 && s.last == page && s.list[last].hi == int32(lo) {
		s.list[last].hi = int32(hi)
	} else if lo < hi {
		s.list, s.last = append(s.list, span{page.Values, int32(lo), int32(hi), s.values}), page
	}
	s.values += hi - lo
}

// load is a vector's LoadAt.
func (s *spans) load(dst []byte, from int) {
	if len(dst) == 0 {
		return
	}
	width := s.codec.Width()
	ahead := min(bytesAhead*len(s.list)/(s.values*width)+1, spansAhead)
	from /= width
	for i := sort.Search(len(s.list), func(i int) bool { return s.list[i].before > from }) - 1; len(dst) > 0; i++ {
		at := &s.list[i]
		skip := max(from-at.before, 0)
		size := min((int(at.hi-at.lo)-skip)*width, len(dst))
		if i+ahead < len(s.list) && s.codec.Verbatim() {
			next := s.list[i+ahead].bytes(width)
			copyAhead(dst[:size], at.bytes(width)[skip*width:], next[min(skip*width, len(next)):])
		} else {
			s.codec.Decode(dst[:size], at.page, int(at.lo)+skip)
		}
		dst = dst[size:]
	}
}

func (s *span) bytes(width int) []byte { return s.page[int(s.lo)*width : int(s.hi)*width] }

// copyAhead fills dst from src, and meanwhile asks for the start of next. The processor foresees the rest of a long copy.
func copyAhead(dst, src, next []byte) {
	for next = next[:min(len(next), bytesAhead)]; len(next) > 0; next = next[min(burst, len(next)):] {
		prefetch(next[:min(burst, len(next))])
		n := copy(dst[:min(burst, len(dst))], src)
		dst, src = dst[n:], src[n:]
	}
	copy(dst, src)
}
