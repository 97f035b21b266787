package gather

import "github.com/flightsrv/flightsrv/internal/part"

// copier moves runs of values from pages to a batch. A copy begins with a long wait for memory,
// so the copier queues some runs and touches them all first, which makes those waits overlap.
type copier struct {
	codec   part.Codec
	n       int
	queue   [32]struct{ dst, src []byte }
	touched byte // keeps the compiler from dropping the reads
}

// add fills dst with a page's values from start on, by the time that flush returns.
func (c *copier) add(dst, page []byte, start int) {
	if !c.codec.Verbatim() || len(dst) == 0 {
		c.codec.Decode(dst, page, start)
		return
	}
	c.queue[c.n].dst, c.queue[c.n].src = dst, page[start*c.codec.Width():][:len(dst)]
	if c.n++; c.n == len(c.queue) {
		c.flush()
	}
}

func (c *copier) flush() {
	var touched byte
	for i := range c.queue[:c.n] {
		src := c.queue[i].src
		touched += src[0] + src[len(src)-1]
	}
	for _, run := range c.queue[:c.n] {
		copy(run.dst, run.src)
	}
	c.n, c.touched = 0, touched
}
