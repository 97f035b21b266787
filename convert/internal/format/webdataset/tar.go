package webdataset

import (
	"archive/tar"
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"path"
	"strings"
	"unicode/utf8"

	"github.com/flightsrv/flightsrv/convert/internal/format"
	"github.com/flightsrv/flightsrv/convert/internal/unpack"
	"github.com/flightsrv/flightsrv/internal/source"
	"github.com/flightsrv/flightsrv/internal/source/archive"
	"github.com/flightsrv/flightsrv/schema"
)

// member is one file of a WebDataset's sample. Its name is the sample's key, a dot, and its column.
type member struct {
	io.Reader
	key, column string
	size        int64
	startsRow   bool
}

func (m member) bytes() ([]byte, error) {
	data := make([]byte, m.size)
	_, err := io.ReadFull(m, data)
	return data, err
}

// eachMember calls fn with the members in order, and with the fraction of the file that precedes each.
func eachMember(ctx context.Context, f source.File, fn func(m member, done float64) error) error {
	file, err := unpack.Decompress(f.Local())
	if err != nil {
		return err
	}
	defer file.Close()
	samples := grouper{seen: make(map[[12]byte]bool)}
	return archive.WalkTar(file, func(header *tar.Header, body io.Reader, _ int64) error {
		m, err := samples.take(header)
		if m.Reader = body; err == nil && m.column != "" {
			if err = fn(m, float64(file.Consumed())/float64(f.Size)); err != nil && !errors.As(err, new(emitError)) {
				err = fmt.Errorf("member %q: %w", header.Name, err)
			}
		}
		return cmp.Or(err, ctx.Err())
	})
}

// emitError marks an error about earlier rows, which the current member did not cause.
type emitError struct{ error }

func (e emitError) Unwrap() error { return e.error }

// grouper groups members into samples.
type grouper struct {
	key     string
	columns map[string]bool
	bytes   int64
	seen    map[[12]byte]bool // the hashes of the keys
}

// take returns the member that a header starts. It has no column if it is not part of a sample.
func (s *grouper) take(h *tar.Header) (m member, _ error) {
	folder, name := path.Split(strings.TrimPrefix(h.Name, "./"))
	stem, column, _ := strings.Cut(name, ".")
	switch {
	case !archive.HoldsData(h):
		return m, nil
	case h.Typeflag != tar.TypeReg && h.Typeflag != tar.TypeGNUSparse:
		return m, fmt.Errorf("member %q is a link, or no file at all; pack it with tar --dereference --hard-dereference", h.Name)
	case !utf8.ValidString(h.Name):
		return m, fmt.Errorf("the name of member %q is not UTF-8; rename it", h.Name)
	}
	m = member{key: folder + stem, column: strings.ToLower(column), size: h.Size}
	if m.startsRow = m.key != s.key; m.startsRow {
		digest := sha256.Sum256([]byte(m.key))
		if s.seen[[12]byte(digest[:])] {
			return m, fmt.Errorf("the files of sample %q are not next to each other; pack them with tar --sort=name", m.key)
		}
		s.seen[[12]byte(digest[:])], s.key, s.columns, s.bytes = true, m.key, make(map[string]bool), 0
	}
	if s.columns[m.column] {
		return m, fmt.Errorf("sample %q has two members for %q; give each sample a key of its own", m.key, m.column)
	}
	if s.columns[m.column], s.bytes = true, s.bytes+min(m.size, 2*schema.MaxRowBytes); s.bytes > schema.MaxRowBytes {
		return m, fmt.Errorf("sample %q: %w", m.key, format.ErrLargeRow)
	}
	return m, nil
}
