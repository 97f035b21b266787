package pages

import (
	"errors"
	"fmt"
	"math"
	"math/bits"

	"github.com/apache/arrow-go/v18/parquet"
	"github.com/apache/arrow-go/v18/parquet/compress"
)

// pageReader decodes the pages of a leaf's chunks into a batch.
type pageReader struct {
	chunk          Chunk
	maxRep, maxDef int
	batch          values

	// Of the current data page.
	levels     int // how many are unread
	reps, defs hybrid
	decode     decoder

	dictionary *values
	buffer     buffer // of the current page
	dictBuffer buffer // an earlier one, which holds the dictionary
	resources  Resources
	ahead      readAhead
}

func (r *pageReader) begin(c Chunk) {
	r.chunk = c
	r.dropDictionary()
	r.ahead.begin(c)
}

// dropDictionary gives the larger buffer to the pages, and frees the other if it is large too. Call it only between pages.
func (r *pageReader) dropDictionary() {
	if len(r.dictBuffer.data) > len(r.buffer.data) {
		r.buffer, r.dictBuffer = r.dictBuffer, r.buffer
	}
	if len(r.dictBuffer.data) >= largePage {
		r.dictBuffer.release()
	}
	r.dictionary, r.decode = nil, nil
}

func (r *pageReader) close() {
	r.ahead.close()
	r.buffer.release()
	r.dictBuffer.release()
}

// nextPage opens the chunk's next page, which may have no levels.
func (r *pageReader) nextPage() error {
	if r.chunk.at > r.chunk.lastIndexed { // writers switch to plain pages once a dictionary is full
		r.dropDictionary()
	}
	h, body, err := r.chunk.next()
	switch {
	case err != nil:
		return err
	case h.kind == dictionaryPage && h.levels == 0:
		return r.openDictionary(&h, body)
	case h.levels == 0: // it is empty, or of a kind that holds no rows
		return nil
	case h.kind == dataPage:
		body, err = r.openV1(&h, body)
	case h.kind == dataPageV2:
		body, err = r.openV2(&h, body)
	default:
		err = errors.New("a page is of an unknown kind")
	}
	if err == nil {
		r.levels = h.levels
		r.decode, err = r.decoderFor(&h, body)
	}
	return err
}

func (r *pageReader) openDictionary(h *header, body []byte) (err error) {
	if r.dictionary != nil {
		return errors.New("a chunk has two dictionaries")
	}
	if h.encoding != parquet.Encodings.Plain && h.encoding != parquet.Encodings.PlainDict {
		return fmt.Errorf("a dictionary is encoded as %s", h.encoding)
	}
	if body, err = r.uncompressed(body, h.rawBytes, r.chunk.codec); err != nil {
		return err
	}
	r.dictBuffer, r.buffer = r.buffer, r.dictBuffer
	r.dictionary, err = r.batch.dictionaryOf(body, h.entries)
	return err
}

// openV1 returns the values. Before them are the levels, each kind after its length.
func (r *pageReader) openV1(h *header, body []byte) (_ []byte, err error) {
	// Writers give any encoding for levels that a leaf lacks. BIT_PACKED is refused, as libraries disagree on its bit order.
	if rle := parquet.Encodings.RLE; (r.maxRep > 0 && h.repEncoding != rle) || (r.maxDef > 0 && h.defEncoding != rle) {
		return nil, errors.New("a page's levels are not encoded as RLE; write the file again with a current library")
	}
	var rep, def []byte
	body, err = r.uncompressed(body, h.rawBytes, r.chunk.codec)
	if err == nil && r.maxRep > 0 {
		rep, body, err = cutBytes(body)
	}
	if err == nil && r.maxDef > 0 {
		def, body, err = cutBytes(body)
	}
	r.reps, r.defs = levelsIn(rep, r.maxRep), levelsIn(def, r.maxDef)
	return body, err
}

// openV2 returns the values. Before them are the levels, which are never compressed.
func (r *pageReader) openV2(h *header, body []byte) ([]byte, error) {
	size, codec := h.repBytes+h.defBytes, r.chunk.codec
	if min(h.repBytes, h.defBytes) < 0 || size > min(len(body), h.rawBytes) {
		return nil, errors.New("a page's levels are larger than the page")
	}
	r.reps, r.defs = levelsIn(body[:h.repBytes], r.maxRep), levelsIn(body[h.repBytes:size], r.maxDef)
	if h.isRaw {
		codec = compress.Codecs.Uncompressed
	}
	return r.uncompressed(body[size:], h.rawBytes-size, codec)
}

func levelsIn(data []byte, maxLevel int) hybrid {
	if maxLevel == 0 {
		return hybrid{left: math.MaxInt} // endless zeros
	}
	return hybrid{data: data, width: uint(bits.Len(uint(maxLevel)))}
}

// uncompressed returns the contents of the page that the chunk has just given.
func (r *pageReader) uncompressed(data []byte, size int, name compress.Compression) ([]byte, error) {
	if name != compress.Codecs.Uncompressed && len(data) > 0 { // some writers do not compress an empty page
		ready := r.ahead.take(r.chunk.at, &r.buffer)
		if r.ahead.fill(r.chunk, r.resources); ready != nil {
			data = ready
		} else if err := r.resources.fit(&r.buffer, size); err != nil {
			return nil, err
		} else if data, err = decompress(name, r.buffer.data[:size:size], data); err != nil {
			return nil, fmt.Errorf("a page cannot be decompressed: %w", err)
		}
	}
	if len(data) != size {
		return nil, fmt.Errorf("a page holds %d bytes, and says %d", len(data), size)
	}
	return data, nil
}
