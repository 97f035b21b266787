package chunk

import (
	"math/rand/v2"
	"strings"
	"testing"
)

func TestReleasingAChunkLeavesTheOthersIntact(t *testing.T) {
	var text strings.Builder
	for random := rand.New(rand.NewPCG(1, 2)); text.Len() < 16*Size; {
		length := random.IntN(Size / 4)
		if random.IntN(16) == 0 {
			length += Size
		}
		text.WriteString(strings.Repeat(string(rune('a'+random.IntN(26))), length) + "\n")
	}
	var kept []*Chunk
	var end int64
	isIntact := func(c *Chunk) bool { return strings.HasPrefix(text.String()[c.Start:], c.Data) }
	chunks, count := &Cutter{From: strings.NewReader(text.String())}, 0
	err := chunks.Each(func(data string) int { return len(WholeLines(data, true)) }, func(c *Chunk) error {
		if c.Start != end || !isIntact(c) {
			t.Errorf("the chunk at %d is not the text at %d", c.Start, end)
		}
		if end, count = end+int64(len(c.Data)), count+1; count%2 == 0 {
			c.Release()
		} else {
			kept = append(kept, c)
		}
		return nil
	})
	if err != nil || end != int64(text.Len()) {
		t.Errorf("got %d of %d bytes, and %v", end, text.Len(), err)
	}
	for _, c := range kept {
		if !isIntact(c) {
			t.Errorf("the chunk at %d was overwritten", c.Start)
		}
	}
}
