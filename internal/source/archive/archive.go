// Package archive lists and reads the members of zip and tar files. A member's path is that of its archive, a slash
// and its name. No file is ever created under such a name, so a name cannot lead outside its archive.
package archive

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path"
	"sync"

	"github.com/flightsrv/flightsrv/internal/source"
	"github.com/flightsrv/flightsrv/internal/source/codec"
	"github.com/flightsrv/flightsrv/internal/storage"
)

// Set holds the archives of one conversion. Its members may be read concurrently, until Close.
type Set struct {
	Scratch func() (*os.File, error)          // returns an empty file, and removes it later
	Limit   func(scratch io.Writer) io.Writer // if set, it may stop a copy that takes too much of the disk
	Schemes storage.Registry                  // needed only for remote archives

	// With these two, an unchanged archive is listed without being read.
	Index       Index
	Fingerprint func(path string) string // changes whenever a local file does; empty if that is not certain

	archives map[string]*archive
	learned  map[string][]byte // for the Index
}

// archive is one zip or tar.
type archive struct {
	source.File
	set     *Set
	info    os.FileInfo // of a local file, when it was first seen
	members []source.File

	mu   sync.Mutex
	data *os.File // the file or a copy; that of a tar is not compressed
	zip  *zipFile
}

func (s *Set) find(f source.File) (a *archive, err error) {
	if a = s.archives[f.Path]; a != nil {
		return a, nil
	}
	if a = (&archive{File: f, set: s}); f.IsLocal() {
		if a.info, err = os.Stat(f.Path); err != nil {
			return nil, err
		} else if !a.info.Mode().IsRegular() {
			return nil, source.ErrIrregular
		}
		if a.Size, a.Modified = a.info.Size(), a.info.ModTime().UnixNano(); s.Fingerprint != nil {
			a.SetVersion(s.Fingerprint(f.Path))
		}
	}
	if s.archives == nil {
		s.archives, s.learned = make(map[string]*archive), make(map[string][]byte)
	}
	s.archives[f.Path] = a
	return a, nil
}

// Members returns the files in an archive, in the order in which they were packed. They have no Format yet.
func (s *Set) Members(ctx context.Context, f source.File) ([]source.File, error) {
	a, err := s.find(f)
	if err != nil {
		return nil, err
	} else if a.members != nil {
		return a.members, nil
	}
	entries, err := remembered(a, "entries", func() ([]entry, error) {
		if source.IsZip(a.Path) {
			return a.listZip(ctx)
		}
		return a.listTar(ctx)
	})
	for _, e := range entries {
		if len(entries) == 1 && e.Name == path.Base(a.Path) { // pandas packs data.csv under the name data.csv.tar.gz
			e.Name, _ = source.CutArchive(e.Name)
		}
		m := source.File{Path: a.Path + "/" + e.Name, Size: e.Size, Modified: a.Modified}
		m.SetVersion(a.Version())
		m.SetMember(&member{a, e})
		a.members = append(a.members, m)
	}
	return a.members, err
}

// Release frees the disk that an archive's copy takes.
func (s *Set) Release(f source.File) {
	if a := s.archives[f.Path]; a != nil && a.data != nil {
		if _ = a.data.Close(); a.data.Name() != a.Path {
			_ = os.Remove(a.data.Name())
		}
		a.data, a.zip = nil, nil
	}
}

// Close releases all the archives.
func (s *Set) Close() {
	for _, a := range s.archives {
		s.Release(a.File)
	}
}

// stream calls read with the archive's bytes, decompressed.
func (a *archive) stream(ctx context.Context, read func(*codec.Reader) error) error {
	body, err := a.Open(ctx, a.set.Schemes)
	if err != nil {
		return err
	}
	defer body.Close()
	plain, err := codec.NewReader(cancellable{ctx, body})
	if err != nil {
		return err
	}
	defer plain.Release()
	return read(plain)
}

type cancellable struct {
	ctx context.Context
	io.Reader
}

func (c cancellable) Read(p []byte) (int, error) {
	if err := c.ctx.Err(); err != nil {
		return 0, err
	}
	return c.Reader.Read(p)
}

// load sets data, since members are read in any order. If a copy is made, that goes through read, which must take all of it.
func (a *archive) load(ctx context.Context, read func(io.Reader) error) error {
	return a.stream(ctx, func(plain *codec.Reader) (err error) {
		var data *os.File
		if a.IsLocal() && plain.Name == "" {
			if data, err = os.Open(a.Path); err == nil && read != nil {
				err = read(plain)
			}
		} else if data, err = a.set.Scratch(); err == nil && read != nil {
			err = read(io.TeeReader(plain, a.set.limit(data)))
		} else if err == nil {
			_, err = io.Copy(a.set.limit(data), plain)
		}
		if err != nil {
			_ = data.Close()
			return err
		}
		a.data = data
		return nil
	})
}

func (s *Set) limit(scratch io.Writer) io.Writer {
	if s.Limit == nil {
		return scratch
	}
	return s.Limit(scratch)
}

// prepare makes the members ready to be read.
func (a *archive) prepare(ctx context.Context) (err error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.data == nil {
		err = a.load(ctx, nil)
	}
	if err == nil && a.zip == nil && source.IsZip(a.Path) {
		a.zip, err = openZip(a.data)
	}
	return err
}

// checkUnchanged fails if a local archive has been written to. A remote one is checked when it is downloaded.
func (a *archive) checkUnchanged() error {
	if a.info == nil {
		return nil
	}
	now, err := os.Stat(a.Path)
	if err == nil && (!os.SameFile(a.info, now) || now.Size() != a.Size || now.ModTime().UnixNano() != a.Modified) {
		return storage.ErrChanged
	}
	return err
}

// member implements source.Member.
type member struct {
	archive *archive
	entry
}

func (m *member) Open(ctx context.Context) (body io.ReadCloser, err error) {
	a := m.archive
	if m.Problem != "" {
		return nil, problemError(m.Problem)
	} else if err := a.prepare(ctx); err != nil {
		return nil, err
	}
	if a.zip == nil {
		body = io.NopCloser(io.NewSectionReader(a.data, m.At, m.Size))
	} else if body, err = a.zip.open(m.At); err != nil {
		return nil, a.explain(err)
	}
	return memberReader{body, a}, nil
}

type memberReader struct {
	io.ReadCloser
	archive *archive
}

func (r memberReader) Read(p []byte) (int, error) {
	n, err := r.ReadCloser.Read(p)
	if err != nil {
		err = r.archive.explain(err)
	}
	return n, err
}

// explain words the error that ends a member. It keeps io.EOF if all is well.
func (a *archive) explain(err error) error {
	if changed := a.checkUnchanged(); changed != nil {
		return changed
	} else if _, isSystem := errors.AsType[*os.PathError](err); isSystem || errors.Is(err, io.EOF) {
		return err
	}
	// Not wrapped, since a caller might take an unexpected EOF for the end of the file.
	return fmt.Errorf("it is damaged (%s); copy or write its archive again", err.Error())
}
