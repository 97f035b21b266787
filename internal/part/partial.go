package part

import (
	"fmt"
	"io"
)

// Need says how much of a leaf to read.
type Need uint8

// The needs, from least to most.
const (
	NeedNothing Need = iota
	NeedLengths      // its nulls and lengths, but no values
	NeedValues
)

// ReadLeaves reads and verifies what is needed of each leaf of a block. Use only the chunks of the needed leaves.
func ReadLeaves(layout *Layout, info Info, block int, needs []Need, source RangeReader) ([]Chunk, error) {
	start := info.starts()[block]
	chunks, err := fetchTable(layout, info, block, start, source)
	if err != nil {
		return nil, err
	}
	b, directoriesStart := info.Blocks[block], chunks[0].pages[0].directoryOffset
	directories, err := source.read(directoriesStart, start+b.Size-b.TableSize-directoriesStart)
	if err != nil {
		return nil, err
	}
	if b.DirectoriesCRC != 0 && checksum(0, directories) != b.DirectoriesCRC {
		return nil, info.Damaged(fmt.Errorf("the row directories of block %d fail the checksum", block))
	}
	for leaf, need := range needs {
		if need == NeedNothing {
			continue
		}
		c := &chunks[leaf]
		var pages []byte
		first, last := &c.pages[0], &c.pages[len(c.pages)-1]
		if need == NeedValues || b.DirectoriesCRC == 0 { // in old parts, only the page's checksum covers its directory
			if pages, err = source.read(first.offset, last.offset+int64(last.pageSize)-first.offset); err != nil {
				return nil, err
			}
		}
		for i := range c.pages {
			p := &c.pages[i]
			directory := directories[p.directoryOffset-directoriesStart:][:p.directorySize]
			if pages == nil {
				c.keep(p, nil, directory)
			} else if _, err := c.open(info, p, pages[p.offset-first.offset:][:p.pageSize], directory); err != nil {
				return nil, err
			}
		}
	}
	return chunks, nil
}

// RangeReader reads a range of a part.
type RangeReader func(offset, length int64) (io.ReadCloser, error)

func (s RangeReader) read(offset, length int64) ([]byte, error) {
	body, err := s(offset, length)
	if err != nil {
		return nil, err
	}
	defer body.Close()
	data := make([]byte, length)
	_, err = io.ReadFull(body, data)
	return data, err
}
