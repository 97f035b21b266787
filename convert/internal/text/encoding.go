package text

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"errors"
	"io"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding/htmlindex"

	"github.com/flightsrv/flightsrv/convert/internal/unpack"
)

const (
	utf8Name      = "utf-8"
	westernName   = "windows-1252"
	byteOrderMark = "\ufeff"
)

// stream gives a file's text as UTF-8.
type stream struct {
	io.Reader
	file     *unpack.Reader
	encoding string
}

// openStream takes the encoding that the first bytes show, if they do, over the one given.
func openStream(path, encoding string) (*stream, error) {
	file, err := unpack.Open(path)
	if err != nil {
		return nil, err
	}
	raw := bufio.NewReader(file)
	head, err := raw.Peek(512)
	if err == nil || errors.Is(err, io.EOF) {
		encoding, err = encodingOf(head, encoding)
	}
	if err != nil {
		return nil, errors.Join(err, file.Close())
	}
	s := &stream{raw, file, encoding}
	if e, err := htmlindex.Get(encoding); err == nil && encoding != utf8Name {
		s.Reader = e.NewDecoder().Reader(raw)
	}
	return s, nil
}

func encodingOf(head []byte, given string) (string, error) {
	var zeros [2]int // at even places, and at odd ones
	for i, b := range head {
		if b == 0 {
			zeros[i%2]++
		}
	}
	switch has := func(prefix string) bool { return bytes.HasPrefix(head, []byte(prefix)) }; {
	case has(byteOrderMark):
		return utf8Name, nil
	case has("\xff\xfe\x00\x00"), has("\x00\x00\xfe\xff"):
		return "", errors.New("it is UTF-32; save it as UTF-8")
	case has("\xff\xfe"), given == "" && zeros[1] > len(head)/4 && zeros[0] < zeros[1]/8+1:
		return "utf-16le", nil
	case has("\xfe\xff"), given == "" && zeros[0] > len(head)/4 && zeros[1] < zeros[0]/8+1:
		return "utf-16be", nil
	case has("PK\x03\x04"), has("BZh91AY"), has("\xfd7zXZ"), zeros[0]+zeros[1] > len(head)/16 && !strings.HasPrefix(given, "utf-16"):
		return "", errors.New("it is not text, nor compressed with gzip or zstd; unpack it, or save it as CSV")
	}
	return cmp.Or(given, utf8Name), nil
}

// looksWestern reports whether a file that is not UTF-8 may be read as Windows-1252. That is not so if some of it
// is UTF-8, or if whole words are beyond ASCII, as in other scripts.
func looksWestern(ctx context.Context, path string) (bool, error) {
	file, err := unpack.Open(path)
	if err != nil {
		return false, err
	}
	defer file.Close()
	const longestRun = 3
	var run []byte
	for buffer := make([]byte, 64<<10); ctx.Err() == nil; {
		n, err := file.Read(buffer)
		for _, b := range buffer[:n] {
			if b < utf8.RuneSelf {
				run = run[:0]
				continue
			}
			run = append(run, b)
			// Of UTF-8's pairs, those that start with Â, Ã, Ä or Å. Others, such as ß“, occur in Western text.
			_, size := utf8.DecodeLastRune(run)
			if size > 2 || (size == 2 && run[len(run)-2] <= 0xc5) || len(run) > longestRun || bytes.IndexByte([]byte("\x81\x8d\x8f\x90\x9d"), b) >= 0 {
				return false, nil
			}
		}
		if err != nil {
			return errors.Is(err, io.EOF), nil
		}
	}
	return false, ctx.Err()
}
