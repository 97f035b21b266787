package text

import (
	"io"
	"strings"

	"github.com/flightsrv/flightsrv/convert/internal/reading"
	"github.com/flightsrv/flightsrv/schema"
)

// ReadAll returns the whole text of a file, in UTF-8. It stops just past the limit of a row.
func ReadAll(path string, r *reading.Rules) ([]byte, error) {
	text, err := openStream(path, r)
	if err != nil {
		return nil, err
	}
	defer text.file.Close()
	data, err := io.ReadAll(io.LimitReader(text, schema.MaxRowBytes+int64(len(byteOrderMark))+1))
	if err != nil {
		return nil, err
	}
	whole := chunk{data: strings.TrimPrefix(string(data), byteOrderMark), line: 1, noun: "line"}
	return []byte(whole.data), text.check(&whole)
}
