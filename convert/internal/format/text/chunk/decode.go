package chunk

import (
	"bufio"
	"cmp"
	"errors"
	"io"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding/htmlindex"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/flightsrv/flightsrv/convert/internal/reading"
	"github.com/flightsrv/flightsrv/convert/internal/unpack"
	"github.com/flightsrv/flightsrv/internal/fault"
	"github.com/flightsrv/flightsrv/schema"
)

// BOM is the byte order mark.
const BOM = "\ufeff"

// Stream reads a file's text as UTF-8.
type Stream struct {
	io.Reader
	File    *unpack.Reader
	Decoded bool // the file has another encoding
}

// Open leaves UTF-8 as it is, so that offsets in the text are offsets in the file.
// A byte order mark overrides the encoding. The caller must close File.
func Open(path, encoding string) (*Stream, error) {
	file, err := unpack.Open(path)
	if err != nil {
		return nil, err
	}
	given, _ := htmlindex.Get(cmp.Or(reading.EncodingName(encoding), "utf-8")) // the name is from the index
	raw := bufio.NewReader(file)
	head, _ := raw.Peek(1)                              // the next read repeats any error
	if given == unicode.UTF8 && string(head) < "\xfe" { // the marks of UTF-16 start with FE or FF
		return &Stream{raw, file, false}, nil
	}
	return &Stream{transform.NewReader(raw, unicode.BOMOverride(given.NewDecoder())), file, true}, nil
}

// CheckText fails if some of the Data has invalid UTF-8, or the U+FFFD that a decoder writes for invalid bytes.
func (c *Chunk) CheckText(start, end int) error {
	text := c.Data[start:end]
	if !c.Decoded && utf8.ValidString(text) {
		return nil
	}
	for at, r := range text {
		if r == utf8.RuneError && (c.Decoded || !strings.HasPrefix(text[at:], "\ufffd")) {
			return c.encodingError(start + at)
		}
	}
	return nil
}

// CheckNotUTF16 fails if a file starts as UTF-16 without a mark does, which can pass for UTF-8.
// There, a zero byte completes each ASCII character, and so each line end.
func (c *Chunk) CheckNotUTF16() error {
	head := c.Data[:min(len(c.Data), 64<<10)]
	zero := strings.IndexByte(head, 0)
	for low := 0; low < 2 && zero >= 0; low++ { // the place of a character's low byte
		var leading, lineEnds int
		for i := 0; i+1 < len(head); i += 2 {
			if b := head[i+low]; b != 0 && head[i+1-low] == 0 {
				if i == 2*leading {
					leading++
				}
				if b == '\n' || b == '\r' {
					lineEnds++
				}
			}
		}
		if leading > 2 || 2*lineEnds > strings.Count(head, "\n")+strings.Count(head, "\r") {
			return c.encodingError(zero)
		}
	}
	return nil
}

func (c *Chunk) encodingError(at int) error {
	near, _, _ := strings.Cut(c.Data[max(at-10, strings.LastIndexByte(c.Data[:at], '\n')+1):], "\n")
	return c.Errorf(at, "%.24q cannot be read as text; save the file as UTF-8, or pass %s with its encoding, such as windows-1252 or utf-16le",
		near, fault.Option("encoding"))
}

// ReadAll returns the text of a file.
func ReadAll(path, encoding string) ([]byte, error) {
	text, err := Open(path, encoding)
	if err != nil {
		return nil, err
	}
	defer text.File.Close()
	data, err := ReadAtMost(text, schema.MaxRowBytes+int64(len(BOM)))
	if errors.Is(err, ErrLongRecord) {
		return nil, errors.New("its text is over the limit of 1 GiB for a row; split it")
	} else if err != nil {
		return nil, err
	}
	c := Chunk{Data: strings.TrimPrefix(string(data), BOM), Line: 1, Noun: "line", Decoded: text.Decoded}
	return []byte(c.Data), c.CheckText(0, len(c.Data))
}
