package text

import (
	"bufio"
	"io"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding/htmlindex"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/flightsrv/flightsrv/convert/internal/reading"
	"github.com/flightsrv/flightsrv/convert/internal/unpack"
	"github.com/flightsrv/flightsrv/internal/fault"
)

const byteOrderMark = "\ufeff"

// stream gives a file's text as UTF-8.
type stream struct {
	io.Reader
	file      *unpack.Reader
	isDecoded bool
}

// openStream passes UTF-8 through, so that it can be read again at any offset. A byte order mark overrides the given encoding.
func openStream(path string, r *reading.Rules) (*stream, error) {
	file, err := unpack.Open(path)
	if err != nil {
		return nil, err
	}
	raw := bufio.NewReader(file)
	given, _ := htmlindex.Get(reading.EncodingName(r.Encoding)) // nil if there is none
	head, _ := raw.Peek(1)                                      // the next read reports an error again
	if given == nil {
		given = unicode.UTF8
	}
	if given == unicode.UTF8 && string(head) < "\xfe" { // the marks of UTF-16 start with FE or FF
		return &stream{raw, file, false}, nil
	}
	return &stream{transform.NewReader(raw, unicode.BOMOverride(given.NewDecoder())), file, true}, nil
}

// check fails for bytes that are not UTF-8, and for the character that a decoder leaves where it fails.
func (s *stream) check(c *chunk) error {
	if !s.isDecoded && utf8.ValidString(c.data) {
		return nil
	}
	for at, r := range c.data {
		if r == utf8.RuneError && (s.isDecoded || !strings.HasPrefix(c.data[at:], string(utf8.RuneError))) {
			return c.wrongEncoding(at)
		}
	}
	return nil
}

// checkStart also fails for a zero in the first line, as in UTF-16 without its mark. It leaves out a line that is cut short.
func (s *stream) checkStart(c chunk) error {
	if at := strings.IndexAny(c.data, "\x00\r\n"); at >= 0 && c.data[at] == 0 {
		return c.wrongEncoding(at)
	}
	if !c.last {
		c.data = c.data[:strings.LastIndexAny(c.data, "\r\n")+1]
	}
	return s.check(&c)
}

func (c *chunk) wrongEncoding(at int) error {
	near, _, _ := strings.Cut(c.data[max(at-10, strings.LastIndexByte(c.data[:at], '\n')+1):], "\n")
	return c.blame(at, fault.Errorf("%.24q cannot be read as text; save the file as UTF-8, or pass %s with its encoding, such as windows-1252 or utf-16le", near, fault.Option("encoding")))
}
