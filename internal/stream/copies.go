package stream

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path/filepath"
	"slices"

	"github.com/flightsrv/flightsrv/cache"
	"github.com/flightsrv/flightsrv/internal/fault"
	"github.com/flightsrv/flightsrv/internal/part"
	"github.com/flightsrv/flightsrv/internal/stream/blockcache"
	"github.com/flightsrv/flightsrv/internal/sys/mmap"
)

// A dataset that is in a bucket or compressed is served from copies of its blocks on a local disk.

func newShelf(c *cache.Cache, evicted func(name string)) *blockcache.Shelf {
	o, folder := c.Options(), "fetched"
	if !c.IsRemote() { // to keep these would undo the compression
		folder = "decompressed"
	}
	return blockcache.New(blockcache.Config{Parent: filepath.Join(o.DiskDir, folder), Limit: o.Disk, Keep: c.IsRemote(), Evicted: evicted})
}

// TidyCopies deletes the copies that killed processes have left, and that none will take over.
func (l *Loader) TidyCopies() { l.shelf.Tidy() }

// copiesOf returns an item for each block, or nil if the dataset is read where it lies.
func (l *Loader) copiesOf(d *dataset) (items []*blockcache.Item) {
	if !l.cache.IsRemote() && !slices.ContainsFunc(d.Parts, func(p cache.Part) bool { return p.Compression != part.None }) {
		return nil
	}
	for _, at := range d.places {
		p := &d.Parts[at.part]
		fetch := func(ctx context.Context, to io.Writer) error {
			err := fault.Recover(func() error {
				return part.WriteCopy(to, d.layout, *p, at.block, func(offset, length int64) (io.ReadCloser, error) {
					l.fetched.Add(length)
					return l.cache.ReadPart(ctx, *p, offset, length)
				})
			})
			if fault.IsDiskFull(err) {
				return fault.DiskFull.Errorf("no room is left for a copy of a block (%v); lower the server's --disk, or give it another --disk-dir", err)
			}
			return err
		}
		items = append(items, &blockcache.Item{Name: fmt.Sprint(p.SHA256, ".", at.block), Size: p.Blocks[at.block].CopySize(), Fetch: fetch})
	}
	return items
}

// openCopy maps the copy of a block, which the caller holds.
func (l *Loader) openCopy(d *dataset, block int, recheck bool) (*openPart, error) {
	name, at := d.copies[block].Name, d.places[block]
	return l.parts.acquire(name, recheck,
		func() (*mmap.File, error) { return mmap.Open(l.shelf.Path(name)) },
		func(data []byte) (*part.Reader, error) {
			return part.OpenCopy(d.layout, d.Parts[at.part], at.block, data)
		})
}

// checkCopy reads all of the copy of a block, which the caller holds.
func (l *Loader) checkCopy(d *dataset, block int) error {
	l.parts.open.remove(d.copies[block].Name) // and with it, the record of what has passed before
	p, err := l.openCopy(d, block, false)
	if err != nil {
		return err
	}
	defer p.release()
	return fault.Recover(func() error { return p.CheckBlock(0) })
}

var errBadCopies = errors.New("the server's copies of blocks keep going bad; check the disk of its --disk-dir")

// isBadCopy reports whether an error from reading copies may be mended by fetching them again.
func isBadCopy(err error) bool {
	return errors.Is(err, fault.Damaged) || errors.Is(err, fs.ErrNotExist)
}
