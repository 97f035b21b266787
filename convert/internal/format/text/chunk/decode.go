package chunk

import (
	"bufio"
	"cmp"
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

// Check fails for invalid UTF-8, and for the U+FFFD that a decoder writes for invalid bytes.
func (s *Stream) Check(c *Chunk) error {
	if !s.Decoded && utf8.ValidString(c.Data) {
		return nil
	}
	for at, r := range c.Data {
		if r == utf8.RuneError && (s.Decoded || !strings.HasPrefix(c.Data[at:], "\ufffd")) {
			return c.encodingError(at)
		}
	}
	return nil
}

// CheckStart checks the whole lines at the start of a file. It also fails for a zero byte in the
// first line, since UTF-16 without a mark can pass for UTF-8.
func (s *Stream) CheckStart(c Chunk) error {
	if at := strings.IndexAny(c.Data, "\x00\r\n"); at >= 0 && c.Data[at] == 0 {
		return c.encodingError(at)
	}
	if !c.Last {
		c.Data = c.Data[:strings.LastIndexAny(c.Data, "\r\n")+1]
	}
	return s.Check(&c)
}

func (c *Chunk) encodingError(at int) error {
	near, _, _ := strings.Cut(c.Data[max(at-10, strings.LastIndexByte(c.Data[:at], '\n')+1):], "\n")
	return c.Errorf(at, "%.24q cannot be read as text; save the file as UTF-8, or pass %s with its encoding, such as windows-1252 or utf-16le",
		near, fault.Option("encoding"))
}

// ReadAll returns the text of a file. It stops just past the size limit of a row.
func ReadAll(path, encoding string) ([]byte, error) {
	text, err := Open(path, encoding)
	if err != nil {
		return nil, err
	}
	defer text.File.Close()
	data, err := io.ReadAll(io.LimitReader(text, schema.MaxRowBytes+int64(len(BOM))+1))
	if err != nil {
		return nil, err
	}
	c := Chunk{Data: strings.TrimPrefix(string(data), BOM), Line: 1, Noun: "line"}
	return []byte(c.Data), text.Check(&c)
}
