package unpack

import (
	"archive/tar"
	"bufio"
	"errors"
	"io"
	"path"
	"regexp"
	"strings"
)

// Open is Decompress, except that for a tar it gives the bytes of the one file inside.
func Open(path string) (*Reader, error) {
	r, err := Decompress(path)
	if err != nil {
		return nil, err
	}
	const magicAt, magic = 257, "ustar"
	plain := bufio.NewReader(r.plain)
	head, _ := plain.Peek(magicAt + len(magic)) // an error comes up again in Read
	if r.plain = plain; strings.HasSuffix(string(head), "\x00"+magic) {
		r.Codec, r.plain = strings.TrimSpace(r.Codec+" tar"), &onlyMember{archive: tar.NewReader(plain)}
	}
	return r, nil
}

// note matches WebDataset's folders of metadata, and READMEs.
var note = regexp.MustCompile(`^__[^/]*__/|(^|/)(README\.txt|(?i:readme\.md))$`)

// HoldsData is false for a member that is a folder, a note, a hidden file or one without an extension.
func HoldsData(h *tar.Header) bool {
	name := strings.TrimPrefix(h.Name, "./")
	stem, extension, _ := strings.Cut(path.Base(name), ".")
	return h.Typeflag != tar.TypeDir && h.Typeflag != tar.TypeXGlobalHeader && stem != "" && extension != "" && !note.MatchString(name)
}

// onlyMember reads the one file of a tar that holds data, and fails if there is a second.
type onlyMember struct {
	archive *tar.Reader
	reading bool
	found   bool
}

func (m *onlyMember) Read(p []byte) (int, error) {
	for {
		if m.reading {
			if n, err := m.archive.Read(p); !errors.Is(err, io.EOF) {
				return n, err
			} else if m.reading = false; n > 0 {
				return n, nil
			}
		}
		header, err := m.archive.Next()
		if err != nil {
			return 0, err
		}
		if m.reading = HoldsData(header); m.reading && m.found {
			return 0, errors.New("it holds several files")
		}
		m.found = m.found || m.reading
	}
}
