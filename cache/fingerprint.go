package cache

import (
	"context"
	"fmt"
	"io/fs"
	"time"

	"golang.org/x/sys/unix"

	"github.com/flightsrv/flightsrv/internal/files"
	"github.com/flightsrv/flightsrv/internal/parallel"
)

// settleTime covers the coarsest file timestamps. A file that changed more recently could change
// again and keep its fingerprint.
const settleTime = 2 * time.Second

// Hashes holds the SHA-256 of source files, as they were when hashed.
type Hashes struct {
	cache *Cache
	files []hashedFile
}

type hashedFile struct {
	path, fingerprint, digest string
	settled                   bool // the fingerprint vouches for the digest
	indexed                   bool
}

// fingerprint includes the change time, which, unlike the modification time, no user can set.
func fingerprint(path string) (text string, size int64, changed time.Time, err error) {
	var s unix.Stat_t
	if err := unix.Stat(path, &s); err != nil {
		return "", 0, changed, &fs.PathError{Op: "stat", Path: path, Err: err}
	}
	text = fmt.Sprintf("file %d %d %d %d %d %s", s.Dev, s.Ino, s.Size, s.Mtim.Nano(), s.Ctim.Nano(), path)
	return text, s.Size, time.Unix(0, max(s.Ctim.Nano(), s.Mtim.Nano())), nil
}

// Hash hashes those files whose fingerprints the index does not know. It tells progress, from
// any goroutine, of each run of bytes that it has read.
func (c *Cache) Hash(ctx context.Context, found []files.File, now time.Time, progress func(bytes int64)) (*Hashes, error) {
	h := &Hashes{c, make([]hashedFile, len(found))}
	fingerprints := make([]string, len(found))
	for i, f := range found {
		text, size, changed, err := fingerprint(f.Path)
		if err != nil {
			return nil, err
		} else if size != f.Size { // a reader would stop short of what is hashed
			return nil, files.Blame(f.Path, files.ErrChanged)
		}
		fingerprints[i] = text
		h.files[i] = hashedFile{path: f.Path, fingerprint: text, settled: now.Sub(changed) > settleTime}
	}
	known := c.index.Get(fingerprints)
	return h, parallel.Each(ctx, len(h.files), func(ctx context.Context, i int) (err error) {
		f := &h.files[i]
		f.digest = string(known[f.fingerprint])
		if f.indexed = isHash(f.digest); !f.indexed {
			f.digest, err = files.Hash(ctx, f.path, progress)
		}
		return err
	})
}

// Digest returns the hash of the i-th file, in hex.
func (h *Hashes) Digest(i int) string { return h.files[i].digest }

// Confirm fails if the i-th file has changed since it was hashed.
func (h *Hashes) Confirm(ctx context.Context, i int) error {
	f := &h.files[i]
	text, _, _, err := fingerprint(f.path)
	digest := f.digest
	if err == nil && text == f.fingerprint && !f.settled {
		digest, err = files.Hash(ctx, f.path, nil)
	}
	if err == nil && (text != f.fingerprint || digest != f.digest) {
		return files.Blame(f.path, files.ErrChanged)
	}
	return err
}

// Remember puts the hashes in the index, so that unchanged files are not read again. A file that
// changed while it was hashed never has its old fingerprint again.
func (h *Hashes) Remember() {
	learned := make(map[string][]byte)
	for _, f := range h.files {
		if f.settled && !f.indexed {
			learned[f.fingerprint] = []byte(f.digest)
		}
	}
	h.cache.index.Put(learned)
}

// Recall returns what Memorize was told of the keys, as far as the index still has it.
func (c *Cache) Recall(keys []string) map[string][]byte { return c.index.Get(keys) }

// Memorize puts facts about sources in the index, if it can. They must be true for ever.
func (c *Cache) Memorize(facts map[string][]byte) { c.index.Put(facts) }
