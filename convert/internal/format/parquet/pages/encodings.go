package pages

import (
	"errors"
	"fmt"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/memory"
	"github.com/apache/arrow-go/v18/parquet"
	pqfile "github.com/apache/arrow-go/v18/parquet/file"
	pqschema "github.com/apache/arrow-go/v18/parquet/schema"

	"github.com/flightsrv/flightsrv/internal/wire/validate"
)

// stepSize is how many values are decoded at a time.
const stepSize = 1024

// decoder moves the next n values of one page into a batch.
type decoder func(n int) error

// decoderFor returns the decoder of a page. body is what follows its levels.
func (r *pageReader) decoderFor(h *header, body []byte) (decoder, error) {
	isBool := r.chunk.physical == parquet.Types.Boolean
	booleans := func(bits hybrid) decoder {
		return r.batch.dictionaryDecoder(bits, &values{width: 1, data: []byte{0, 1}})
	}
	switch {
	case isBool && h.encoding == parquet.Encodings.Plain:
		return booleans(hybrid{data: body, width: 1, isPacked: true, left: 8 * len(body), end: len(body)}), nil
	case h.encoding == parquet.Encodings.Plain, len(body) == 0: // a page of nulls may leave out even a header
		return r.batch.plainDecoder(body), nil
	case isBool && h.encoding == parquet.Encodings.RLE:
		runs, _, err := cutBytes(body)
		return booleans(hybrid{data: runs, width: 1}), err
	case isBool:
		return nil, fmt.Errorf("a page holds booleans as %s", h.encoding)
	case !h.isIndexed():
		return r.batch.libraryDecoder(r.chunk.physical, h, body)
	case r.dictionary == nil:
		return nil, errors.New("a page lacks its dictionary")
	case body[0] > 32:
		return nil, fmt.Errorf("a page has indexes of %d bits", body[0])
	}
	return r.batch.dictionaryDecoder(hybrid{data: body[1:], width: uint(body[0])}, r.dictionary), nil
}

func (v *values) plainDecoder(page []byte) decoder {
	return func(n int) (err error) {
		page, err = v.addPlain(page, n)
		return err
	}
}

func (v *values) dictionaryDecoder(from hybrid, dictionary *values) decoder {
	return func(n int) (err error) {
		var buffer [stepSize]uint32
		for ; n > 0 && err == nil; n -= len(buffer) {
			indexes := buffer[:min(n, len(buffer))]
			if err = from.read(indexes); err == nil {
				err = v.addIndexed(dictionary, indexes)
			}
		}
		return err
	}
}

// libraryDecoder handles the delta, split and ALP encodings. The library does not export its decoders,
// so the values are wrapped as the only page of a column without levels.
func (v *values) libraryDecoder(physical parquet.Type, h *header, body []byte) (decoder, error) {
	count := h.levels // an upper bound, which is enough for the other encodings
	switch {
	case h.encoding == parquet.Encodings.ByteStreamSplit && v.stored > 0:
		count = len(body) / v.stored
	case h.encoding == parquet.Encodings.DeltaByteArray && physical == parquet.Types.FixedLenByteArray:
		physical = parquet.Types.ByteArray // encoded alike, and the library lacks the fixed form
	}
	node, err := pqschema.NewPrimitiveNode("values", parquet.Repetitions.Required, physical, -1, int32(v.stored))
	if err != nil {
		return nil, err
	}
	page := pqfile.NewDataPageV1(memory.NewBufferBytes(body), int32(count), h.encoding, parquet.Encodings.RLE, parquet.Encodings.RLE, int32(len(body)))
	r := pqfile.NewRecordReader(pqschema.NewColumn(node, 0, 0), pqfile.LevelInfo{}, arrow.BinaryTypes.Binary, &validate.Allocator{}, nil)
	r.SetPageReader(&onePage{page: page})
	return func(n int) (err error) {
		for ; n > 0 && err == nil; n -= stepSize {
			err = v.addRecords(r, min(n, stepSize))
		}
		return err
	}, nil
}

func (v *values) addRecords(r pqfile.RecordReader, n int) error {
	r.Reset()
	if got, err := r.ReadRecords(int64(n)); err != nil {
		return err
	} else if got != int64(n) {
		return errShortPage
	}
	binary, isBinary := r.(pqfile.BinaryRecordReader)
	if !isBinary {
		_, err := v.addPlain(r.Values(), n)
		return err
	}
	decoded := binary.GetBuilderChunks()[0].(interface{ Value(int) []byte })
	for i := range n {
		if err := v.addOne(decoded.Value(i)); err != nil {
			return err
		}
	}
	return nil
}

// onePage implements only the methods that the library calls to read one data page.
type onePage struct {
	pqfile.PageReader
	page  pqfile.Page
	moves int
}

func (p *onePage) Page() pqfile.Page { return p.page }
func (p *onePage) Err() error        { return nil }

func (p *onePage) Next() bool {
	p.moves++
	return p.moves == 1
}
