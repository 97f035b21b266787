// Package hashcache hashes source files, and spares those whose metadata shows them to be unchanged.
package hashcache

import (
	"context"
	"fmt"
	"io/fs"
	"os"
	"time"

	"golang.org/x/sys/unix"

	"github.com/flightsrv/flightsrv/internal/index"
	"github.com/flightsrv/flightsrv/internal/source/discover"
	"github.com/flightsrv/flightsrv/internal/sys/parallel"
)

// settleTime covers the coarsest file timestamps. A file that changed more recently could change
// again and keep its fingerprint.
const settleTime = 2 * time.Second

// File is a file as it was when it was hashed.
type File struct {
	Digest string // its SHA-256, in hex

	path, fingerprint string
	settled           bool // the fingerprint vouches for the digest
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

// Hash returns a File for each of found, which is the zero one for an object in a bucket. It reads
// only those whose fingerprints the index does not know, and adds them to it, also after a failure.
// It tells progress, from any goroutine, of each run of bytes that it has read.
func Hash(ctx context.Context, x *index.Index, found []discover.File, now time.Time, progress func(bytes int64)) ([]File, error) {
	hashed := make([]File, len(found))
	var fingerprints []string
	for i, f := range found {
		if discover.IsObject(f.Path) {
			continue
		}
		text, size, changed, err := fingerprint(f.Path)
		if err != nil {
			return nil, err
		} else if size != f.Size { // a reader would stop short of what is hashed
			return nil, discover.Blame(f.Path, discover.ErrChanged)
		}
		fingerprints = append(fingerprints, text)
		hashed[i] = File{path: f.Path, fingerprint: text, settled: now.Sub(changed) > settleTime}
	}
	known := x.Get(fingerprints)
	err := parallel.Each(ctx, len(hashed), func(ctx context.Context, i int) (err error) {
		f := &hashed[i]
		if f.Digest = string(known[f.fingerprint]); f.Digest == "" && f.path != "" {
			f.settled = f.settled && flush(f.path)
			f.Digest, err = discover.Hash(ctx, f.path, progress)
		}
		return err
	})
	learned := make(map[string][]byte)
	for _, f := range hashed {
		// A file that changed while it was hashed never has its old fingerprint again.
		if f.settled && f.Digest != string(known[f.fingerprint]) && f.Digest != "" {
			learned[f.fingerprint] = []byte(f.Digest)
		}
	}
	x.Put(learned)
	return hashed, err
}

// flush writes a file's changed pages to its disk, and reports whether later writes will move its times.
// A write through a memory mapping, such as np.memmap's, moves them only if the page was clean.
func flush(path string) bool {
	f, err := os.Open(path)
	if err != nil {
		return false
	}
	defer f.Close()
	return cleanPages(int(f.Fd()))
}

// Confirm fails if the file has changed since it was hashed. The zero File never has.
func (f File) Confirm(ctx context.Context) error {
	if f.path == "" {
		return nil
	}
	text, _, _, err := fingerprint(f.path)
	digest := f.Digest
	if err == nil && text == f.fingerprint && !f.settled {
		digest, err = discover.Hash(ctx, f.path, nil)
	}
	if err == nil && (text != f.fingerprint || digest != f.Digest) {
		return discover.Blame(f.path, discover.ErrChanged)
	}
	return err
}
