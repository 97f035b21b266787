package part

import (
	"fmt"
	"io"
)

// Need says how much of a leaf an excerpt holds.
type Need uint8

// The needs, from least to most.
const (
	Nothing Need = iota
	Guides       // its nulls and lengths, but no values
	Values
)

// ReadExcerpt reads what is needed of each leaf of a block into memory, and checks it. It is for
// looking at a few columns of all rows, which would otherwise mean fetching and checking them all.
// Only the chunks of the needed leaves may be used.
func ReadExcerpt(layout *Layout, info Info, block int, needs []Need, source Source) ([]Chunk, error) {
	start := info.starts()[block]
	chunks, err := fetchTable(layout, info, block, start, source)
	if err != nil {
		return nil, err
	}
	b, guidesStart := info.Blocks[block], chunks[0].pages[0].guideOffset
	guides, err := source.read(guidesStart, start+b.Size-b.TableSize-guidesStart)
	if err != nil {
		return nil, err
	}
	if b.GuidesCRC != 0 && checksum(0, guides) != b.GuidesCRC {
		return nil, info.Damaged(fmt.Errorf("the guides of block %d fail the checksum", block))
	}
	for leaf, need := range needs {
		if need == Nothing {
			continue
		}
		c := &chunks[leaf]
		var pages []byte
		first, last := &c.pages[0], &c.pages[len(c.pages)-1]
		if need == Values || b.GuidesCRC == 0 { // then only a page's checksum covers its guide
			if pages, err = source.read(first.offset, last.offset+int64(last.pageSize)-first.offset); err != nil {
				return nil, err
			}
		}
		for i := range c.pages {
			slot := &c.pages[i]
			guide := guides[slot.guideOffset-guidesStart:][:slot.guideSize]
			if pages == nil {
				c.keep(slot, nil, guide)
			} else if _, err := c.open(info, slot, pages[slot.offset-first.offset:][:slot.pageSize], guide); err != nil {
				return nil, err
			}
		}
	}
	return chunks, nil
}

// Source reads a range of a part.
type Source func(offset, length int64) (io.ReadCloser, error)

func (s Source) read(offset, length int64) ([]byte, error) {
	body, err := s(offset, length)
	if err != nil {
		return nil, err
	}
	defer body.Close()
	data := make([]byte, length)
	_, err = io.ReadFull(body, data)
	return data, err
}
