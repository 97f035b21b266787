// Package hashcache hashes source files, and skips those whose metadata shows that they are unchanged.
package hashcache

import (
	"cmp"
	"context"
	"crypto/sha256"
	"fmt"
	"io/fs"
	"os"
	"time"

	"golang.org/x/sys/unix"

	"github.com/flightsrv/flightsrv/internal/index"
	"github.com/flightsrv/flightsrv/internal/source"
	"github.com/flightsrv/flightsrv/internal/storage"
	"github.com/flightsrv/flightsrv/internal/sys/parallel"
)

// timestampStep is the resolution of the coarsest file timestamps. A file that changed more recently
// than this could change again and keep its fingerprint.
const timestampStep = 2 * time.Second

// File is a file as it was when it was hashed. Its methods take its path, which the caller has anyway.
type File struct {
	Digest Digest

	fingerprint shortHash // zero unless the file was looked at on this machine
	stable      bool      // any later write will change the fingerprint
}

// shortHash stands for a fingerprint, since a source may have millions of files.
type shortHash [16]byte

func shorten(fingerprint string) shortHash {
	sum := sha256.Sum256([]byte(fingerprint))
	return shortHash(sum[:])
}

// fingerprint includes the change time, which, unlike the modification time, no user can set.
func fingerprint(path string) (text string, size int64, changed time.Time, err error) {
	var s unix.Stat_t
	if err := unix.Stat(path, &s); err != nil {
		return "", 0, changed, &fs.PathError{Op: "stat", Path: path, Err: err}
	}
	text = fmt.Sprintf("flushed %d %d %d %d %d %s", s.Dev, s.Ino, s.Size, s.Mtim.Nano(), s.Ctim.Nano(), path)
	return text, s.Size, time.Unix(0, max(s.Ctim.Nano(), s.Mtim.Nano())), nil
}

// stat returns a File without its Digest, and its key in the index.
func stat(f source.File, now time.Time) (_ File, key string, _ error) {
	text, size, changed, err := fingerprint(f.Path)
	if err == nil && size != f.Size { // the rows read would not be the bytes hashed
		err = source.Error(f.Path, storage.ErrChanged)
	}
	return File{fingerprint: shorten(text), stable: now.Sub(changed) > timestampStep}, text, err
}

// Hash returns a File for each of found, and the zero File for one that is not local. It reads only files whose
// fingerprints are not in the index, and adds those that it finished, even after a failure.
// It calls progress, from any goroutine, with the size of each chunk that it has read.
func Hash(ctx context.Context, x *index.Index, found []source.File, now time.Time, progress func(bytes int64)) ([]File, error) {
	hashed := make([]File, len(found))
	var failed error
	x.Find(len(found), func(i int) (key string) {
		if found[i].IsLocal() {
			var err error
			hashed[i], key, err = stat(found[i], now)
			failed = cmp.Or(failed, err)
		}
		return key
	}, func(i int, digest []byte) { hashed[i].Digest = ParseDigest(string(digest)) })
	if failed != nil {
		return nil, failed
	}
	session := x.NewSession()
	defer session.Flush()
	return hashed, parallel.Each(ctx, len(hashed), func(ctx context.Context, i int) (err error) {
		if f, path := &hashed[i], found[i].Path; !f.Digest.IsKnown() && f.isLocal() {
			f.stable = f.stable && flush(path)
			f.Digest, err = hashFile(ctx, path, progress)
			f.AddTo(session, path)
		}
		return err
	})
}

func hashFile(ctx context.Context, path string, progress func(bytes int64)) (Digest, error) {
	text, err := storage.HashFile(ctx, path, progress)
	return ParseDigest(text), err
}

func (f File) isLocal() bool { return f.fingerprint != shortHash{} }

// AddTo adds the index's entries for a file that was just hashed.
func (f File) AddTo(s *index.Session, path string) {
	text, size, _, err := fingerprint(path)
	if !f.Digest.IsKnown() || err != nil || shorten(text) != f.fingerprint {
		return
	}
	if f.stable {
		s.Add(text, []byte(f.Digest.String()))
	}
	if size >= LargeBytes {
		s.Add(sizeKey(size), []byte{1})
	}
}

// Fingerprint returns a text that changes whenever a file of this machine does, or "" if that is not certain.
func Fingerprint(path string) string {
	host, _ := os.Hostname() // it only helps to tell machines apart
	text, _, changed, err := fingerprint(path)
	if err != nil || time.Since(changed) <= timestampStep || !flush(path) {
		return ""
	}
	return host + " " + text
}

// flush writes a file's dirty pages to disk, and reports whether later writes will update its times.
// A write through a mapping, such as np.memmap's, updates them only if the page was clean.
func flush(path string) bool {
	f, err := os.Open(path)
	if err != nil {
		return false
	}
	defer f.Close()
	return cleanPages(int(f.Fd()))
}

// Confirm fails if the file has changed since it was hashed. It accepts a File that Hash did not read.
// It hashes the file again if a write might not show in its metadata.
func (f File) Confirm(ctx context.Context, path string) error {
	if err := f.ConfirmMetadata(path); err != nil || !f.isLocal() || f.stable {
		return err
	}
	digest, err := hashFile(ctx, path, nil)
	if err == nil && digest != f.Digest {
		return source.Error(path, storage.ErrChanged)
	}
	return err
}

// ConfirmMetadata is Confirm without the hash. It is enough if the file has not been read since Confirm.
func (f File) ConfirmMetadata(path string) error {
	if !f.isLocal() {
		return nil
	}
	text, _, _, err := fingerprint(path)
	if err == nil && shorten(text) != f.fingerprint {
		return source.Error(path, storage.ErrChanged)
	}
	return err
}
