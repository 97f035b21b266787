package text

import (
	"bytes"
	"errors"
	"io"
	"os"

	"github.com/flightsrv/flightsrv/convert/internal/format/text/chunk"
	"github.com/flightsrv/flightsrv/convert/internal/reading"
	"github.com/flightsrv/flightsrv/internal/fault"
	"github.com/flightsrv/flightsrv/schema"
)

// stream is the text that a survey's offsets refer to: that of the file, or the rows that are joined from its columns.
type stream struct {
	*chunk.Stream
	isSeekable bool     // its offsets are the file's
	document   *os.File // nil unless a join reads the file itself
}

// open returns a stream that the caller must Close.
func (s *Survey) open(path string, r *reading.Rules) (*stream, error) {
	file, err := chunk.Open(path, r.Encoding)
	if err != nil {
		return nil, err
	}
	text := &stream{Stream: file, isSeekable: !file.Decoded && file.File.Codec == ""}
	if s.JSON == nil || s.JSON.Join == nil {
		return text, nil
	}
	var document io.ReaderAt
	if text.isSeekable {
		text.document, err = os.Open(path)
		document = text.document
	} else {
		document, err = readWhole(file)
	}
	if err != nil {
		text.Close()
		return nil, err
	}
	text.Reader, text.isSeekable = s.JSON.Join.Open(document), false
	return text, nil
}

func readWhole(text io.Reader) (io.ReaderAt, error) {
	data, err := chunk.ReadAtMost(text, schema.MaxRowBytes)
	if errors.Is(err, chunk.ErrLongRecord) {
		err = fault.Errorf("its columns must be joined in memory, but are over the limit of 1 GiB; save it as UTF-8, without compression")
	}
	return bytes.NewReader(data), err
}

func (s *stream) Close() {
	_ = s.File.Close() // it was only read
	if s.document != nil {
		_ = s.document.Close()
	}
}
