package archive

import (
	"bytes"
	"cmp"
	"context"
	"encoding/gob"
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"

	"github.com/flightsrv/flightsrv/internal/source"
)

const (
	chunkBytes = 256 << 10 // the index takes only small values
	maxHead    = 16 << 20  // of a member's bytes that are kept in the index
)

// Index keeps results from one conversion to the next. It may lose any of them.
type Index interface {
	Get(keys []string) map[string][]byte
	Put(values map[string][]byte)
}

// Save adds to the Index what has been learned of the archives.
func (s *Set) Save() {
	if len(s.learned) > 0 {
		s.Index.Put(s.learned)
		clear(s.learned)
	}
}

// key returns "" if nothing may be kept about the archive.
func (a *archive) key(what string) string {
	if a.Version() == "" || a.set.Index == nil {
		return ""
	}
	return fmt.Sprintf("archive 1 %d %q %q %q", a.Size, a.Version(), a.Path, what)
}

// get returns nil if the index lacks any of a value. The key itself holds the value's size.
func (s *Set) get(key string) (value []byte) {
	if key == "" {
		return nil
	}
	lookUp := func(keys ...string) (joined []byte) {
		known := s.learned
		if known[key] == nil {
			known = s.Index.Get(keys)
		}
		for _, key := range keys {
			joined = append(joined, known[key]...)
		}
		return joined
	}
	size, _ := strconv.Atoi(string(lookUp(key))) // 0 if it is missing
	var keys []string
	for at := 0; at < size; at += chunkBytes {
		keys = append(keys, fmt.Sprint(key, size, at))
	}
	if value = lookUp(keys...); len(value) != size {
		return nil
	}
	return value
}

func (s *Set) put(key string, value []byte) {
	if key == "" {
		return
	}
	s.learned[key] = []byte(strconv.Itoa(len(value)))
	for at := 0; at < len(value); at += chunkBytes {
		s.learned[fmt.Sprint(key, len(value), at)] = value[at:min(len(value), at+chunkBytes)]
	}
}

// remembered returns what compute has given for this version of the archive, or else calls it.
func remembered[T any](a *archive, what string, compute func() ([]T, error)) (list []T, err error) {
	if gob.NewDecoder(bytes.NewReader(a.set.get(a.key(what)))).Decode(&list) == nil {
		return list, nil
	}
	list, err = compute()
	if err = cmp.Or(a.checkUnchanged(), err); err != nil {
		return nil, err
	}
	var encoded bytes.Buffer // unlike JSON, gob keeps names that are not UTF-8
	err = gob.NewEncoder(&encoded).Encode(list)
	a.set.put(a.key(what), encoded.Bytes())
	return list, err
}

// Inspect opens a member that tells what a source's files are, such as a data.yaml. What is read of it is kept in
// the index, so the next conversion need not download or decompress the archive for it.
func (s *Set) Inspect(ctx context.Context, f source.File) io.ReadCloser {
	m := f.Member().(*member)
	key := m.archive.key("head " + m.Name)
	return &inspection{ctx: ctx, member: m, key: key, head: slices.Clip(s.get(key))}
}

type inspection struct {
	ctx    context.Context
	member *member
	key    string
	head   []byte // the member's first bytes
	offset int64
	rest   io.ReadCloser // nil until more than the head is needed
	failed bool
}

func (i *inspection) Read(p []byte) (n int, err error) {
	switch {
	case i.rest == nil && i.offset < int64(len(i.head)):
		n = copy(p, i.head[i.offset:])
		i.offset += int64(n)
		return n, nil
	case i.rest == nil && i.offset == i.member.Size && i.member.Problem == "":
		return 0, io.EOF
	case i.rest == nil:
		if i.rest, err = i.member.Open(i.ctx); err == nil {
			_, err = io.CopyN(io.Discard, i.rest, i.offset)
		}
	}
	if err == nil {
		n, err = i.rest.Read(p)
	}
	if i.offset += int64(n); i.offset <= maxHead {
		i.head = append(i.head, p[:n]...)
	}
	i.failed = i.failed || (err != nil && !errors.Is(err, io.EOF))
	return n, err
}

func (i *inspection) Close() error {
	if i.rest == nil {
		return nil
	}
	if a := i.member.archive; !i.failed && a.checkUnchanged() == nil {
		a.set.put(i.key, i.head)
	}
	return i.rest.Close()
}
