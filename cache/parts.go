package cache

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"syscall"

	"github.com/flightsrv/flightsrv/internal/fault"
	"github.com/flightsrv/flightsrv/internal/part"
	"github.com/flightsrv/flightsrv/internal/storage"
	"github.com/flightsrv/flightsrv/internal/sys/mmap"
)

const partSuffix = ".parquet"

func partFile(sha256 string) string { return partsDir + sha256 + partSuffix }

// MapPart maps a published part of a cache that is not remote.
func (c *Cache) MapPart(p Part) (*mmap.File, error) {
	if c.IsRemote() {
		return nil, fault.Invalid.Errorf("a part in a bucket cannot be mapped; use ReadPart")
	}
	m, err := mmap.Open(c.local.Path(partFile(p.SHA256)))
	return m, asDamage(p, err)
}

// ReadPart reads length bytes of a published part, from offset on.
func (c *Cache) ReadPart(ctx context.Context, p Part, offset, length int64) (io.ReadCloser, error) {
	r, err := c.store.Open(ctx, storage.Entry{Name: partFile(p.SHA256), Size: p.Size}, offset, length)
	if err != nil {
		return nil, asDamage(p, err)
	}
	return &partReader{r, p, length}, nil
}

type partReader struct {
	io.ReadCloser
	part Part
	left int64
}

func (r *partReader) Read(p []byte) (int, error) {
	n, err := r.ReadCloser.Read(p)
	if r.left -= int64(n); errors.Is(err, io.EOF) && r.left > 0 {
		err = storage.ErrWrongSize
	}
	return n, asDamage(r.part, err)
}

var errMissing = errors.New("it is missing")

// asDamage turns the errors that mean a damaged part into a part.Damage, and returns others as they are.
func asDamage(p Part, err error) error {
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return p.Damaged(errMissing)
	case errors.Is(err, storage.ErrWrongSize):
		return p.Damaged(fmt.Errorf("it does not hold the %d bytes that it should", p.Size))
	case errors.Is(err, syscall.EIO):
		return p.Damaged(errors.New("the disk cannot read it"))
	}
	return err
}

// ReportDamage records the damaged part that err names, if any, so that the next conversion repairs it.
func (c *Cache) ReportDamage(ctx context.Context, err error) {
	damage, ok := errors.AsType[*part.DamageError](err)
	if !ok {
		return
	}
	ctx, cancel := detach(ctx, cleanupTimeout)
	defer cancel()
	if err := c.store.Save(ctx, damagedDir+damage.SHA256, nil); err != nil && !fault.IsDenied(err) {
		c.log.Warn("the damage to a part cannot be recorded", "part", damage.SHA256, "error", err)
	}
}

// hashPart reads all of a part, and fails unless it has its hash.
func (c *Cache) hashPart(ctx context.Context, p Part, progress func(bytes int64)) error {
	r, err := c.ReadPart(ctx, p, 0, p.Size)
	if err != nil {
		return err
	}
	defer r.Close()
	digest, err := storage.Hash(ctx, r, progress)
	if err == nil && digest != p.SHA256 {
		return p.Damaged(errors.New("it does not have the hash that names it"))
	}
	return err
}

// checkPart is hashPart, but accepts the store's own hash unless the part was reported as damaged.
func (c *Cache) checkPart(ctx context.Context, p Part, reported bool) error {
	entry, err := c.store.Stat(ctx, partFile(p.SHA256))
	if err != nil {
		return asDamage(p, err)
	}
	if !reported && entry.Size == p.Size && entry.SHA256 == p.SHA256 {
		return nil
	}
	if err := c.hashPart(ctx, p, nil); err != nil || !reported {
		return err
	}
	return c.store.Remove(ctx, damagedDir+p.SHA256)
}
