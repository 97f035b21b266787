package gather

import (
	"sort"

	"github.com/flightsrv/flightsrv/internal/part"
)

// A copy from a random address begins with a cache miss. Each copy prefetches a later range, so the misses overlap.
const (
	bytesAhead    = 4 << 10
	rangesAhead   = 16
	prefetchBurst = 4 * cacheLine // some CPUs drop prefetches beyond this many bytes at once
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
	for i := sort.Search(len(s.list), func(i int) bool { return s.list[i].start > from }) - 1; len(dst) > 0; i++ {
		at := &s.list[i]
		skip := max(from-at.start, 0)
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

func (s *pageRange) bytes(width int) []byte { return s.page[int(s.lo)*width : int(s.hi)*width] }

// copyAhead fills dst from src, and prefetches the start of next. The CPU prefetches the rest of a long copy by itself.
func copyAhead(dst, src, next []byte) {
	for next = next[:min(len(next), bytesAhead)]; len(next) > 0; next = next[min(prefetchBurst, len(next)):] {
		prefetch(next[:min(prefetchBurst, len(next))])
		n := copy(dst[:min(prefetchBurst, len(dst))], src)
		dst, src = dst[n:], src[n:]
	}
	copy(dst, src)
}
