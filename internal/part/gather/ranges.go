package gather

import "github.com/flightsrv/flightsrv/internal/part"

// A copy from a random address begins with a cache miss. Each copy prefetches a later range, so the misses overlap.
const (
	bytesAhead  = 4 << 10 // the CPU prefetches the rest of a longer copy by itself
	rangesAhead = 16
)

// pageRanges lists where a leaf's values are, in the batch's order.
type pageRanges struct {
	codec  part.Codec
	list   []pageRange
	values int
	last   *part.Page // of the last range
}

// pageRange is values [lo, hi) of a page. They begin at index start among the batch's values.
type pageRange struct {
	page   []byte
	lo, hi int32
	start  int
}

func (s *pageRanges) reset() { s.list, s.values = s.list[:0], 0 }

func (s *pageRanges) add(page *part.Page, lo, hi int) {
	if last := len(s.list) - 1; last >= 0 && s.last == page && s.list[last].hi == int32(lo) {
		s.list[last].hi = int32(hi)
	} else if lo < hi {
		s.list, s.last = append(s.list, pageRange{page.Values, int32(lo), int32(hi), s.values}), page
	}
	s.values += hi - lo
}

// load is a vector's LoadAt.
func (s *pageRanges) load(dst []byte, from int) {
	if len(dst) == 0 {
		return
	}
	width := s.codec.Width()
	ahead := min(bytesAhead*len(s.list)/(s.values*width)+1, rangesAhead)
	from /= width
	for i := s.find(from); len(dst) > 0; i++ {
		at := &s.list[i]
		skip := max(from-at.start, 0)
		size := min((int(at.hi-at.lo)-skip)*width, len(dst))
		if i+ahead < len(s.list) && s.codec.Verbatim() {
			next := s.list[i+ahead].bytes(width)
			next = next[min(skip*width, len(next)):]
			copyAhead(dst[:size], at.bytes(width)[skip*width:], next[:min(len(next), bytesAhead)])
		} else {
			s.codec.Decode(dst[:size], at.page, int(at.lo)+skip)
		}
		dst = dst[size:]
	}
}

func (s *pageRange) bytes(width int) []byte { return s.page[int(s.lo)*width : int(s.hi)*width] }

// find returns the range that holds a value. It has no branch to mispredict, since padding calls it for each row.
func (s *pageRanges) find(value int) (i int) {
	for n := len(s.list); n > 1; n -= n / 2 {
		i += n / 2 &^ ((value - s.list[i+n/2].start) >> 63)
	}
	return i
}
