// Package hashcache hashes source files, and skips those whose metadata shows that they are unchanged.
package hashcache

import (
	"context"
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

// File is a file as it was when it was hashed.
type File struct {
	Digest string // its SHA-256, in hex

	path, fingerprint string
	size              int64
	stable            bool // any later write will change the fingerprint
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

// stat returns a File without its Digest.
func stat(f source.File, now time.Time) (File, error) {
	text, size, changed, err := fingerprint(f.Path)
	if err == nil && size != f.Size { // the rows read would not be the bytes hashed
		err = source.Error(f.Path, storage.ErrChanged)
	}
	return File{path: f.Path, fingerprint: text, size: size, stable: now.Sub(changed) > timestampStep}, err
}

// Hash returns a File for each of found, and the zero File for one that is not local. It reads only files whose
// fingerprints are not in the index, and adds those that it finished, even after a failure.
// It calls progress, from any goroutine, with the size of each chunk that it has read.
func Hash(ctx context.Context, x *index.Index, found []source.File, now time.Time, progress func(bytes int64)) ([]File, error) {
	hashed := make([]File, len(found))
	var fingerprints []string
	for i, f := range found {
		if !f.IsLocal() {
			continue
		}
		file, err := stat(f, now)
		if err != nil {
			return nil, err
		}
		hashed[i], fingerprints = file, append(fingerprints, file.fingerprint)
	}
	known := x.Get(fingerprints)
	err := parallel.Each(ctx, len(hashed), func(ctx context.Context, i int) (err error) {
		f := &hashed[i]
		if f.Digest = string(known[f.fingerprint]); f.Digest == "" && f.path != "" {
			f.stable = f.stable && flush(f.path)
			f.Digest, err = storage.HashFile(ctx, f.path, progress)
		}
		return err
	})
	added := make(map[string][]byte)
	for _, f := range hashed {
		if f.Digest != string(known[f.fingerprint]) {
			f.AddEntries(added)
		}
	}
	x.Put(added)
	return hashed, err
}

// AddEntries adds the index's entries for a file that was just hashed.
func (f File) AddEntries(entries map[string][]byte) {
	if f.Digest == "" {
		return
	}
	if f.stable { // a file that changed while it was hashed never has its old fingerprint again
		entries[f.fingerprint] = []byte(f.Digest)
	}
	if f.size >= LargeBytes {
		entries[sizeKey(f.size)] = []byte{1}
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
func (f File) Confirm(ctx context.Context) error {
	if err := f.ConfirmMetadata(); err != nil || f.path == "" || f.stable {
		return err
	}
	digest, err := storage.HashFile(ctx, f.path, nil)
	if err == nil && digest != f.Digest {
		return source.Error(f.path, storage.ErrChanged)
	}
	return err
}

// ConfirmMetadata is Confirm without the hash. It is enough if the file has not been read since Confirm.
func (f File) ConfirmMetadata() error {
	if f.path == "" {
		return nil
	}
	text, _, _, err := fingerprint(f.path)
	if err == nil && text != f.fingerprint {
		return source.Error(f.path, storage.ErrChanged)
	}
	return err
}
