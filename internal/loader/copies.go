package loader

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math"
	"path/filepath"
	"slices"

	"github.com/dustin/go-humanize"

	"github.com/flightsrv/flightsrv/cache"
	"github.com/flightsrv/flightsrv/internal/epoch"
	"github.com/flightsrv/flightsrv/internal/fault"
	"github.com/flightsrv/flightsrv/internal/mmap"
	"github.com/flightsrv/flightsrv/internal/part"
	"github.com/flightsrv/flightsrv/internal/shelf"
)

// A dataset that is in a bucket or compressed is served from copies of its blocks on a local disk.

// minLookahead keeps several fetches going where a window is small.
const minLookahead = 64 << 20

func newShelf(c *cache.Cache, evicted func(name string)) *shelf.Shelf {
	o, folder := c.Options(), "fetched"
	if !c.IsRemote() { // to keep these would undo the compression
		folder = "decompressed"
	}
	return shelf.New(shelf.Config{Parent: filepath.Join(o.DiskDir, folder), Limit: o.Disk, Keep: c.IsRemote(), Evicted: evicted})
}

// TidyCopies deletes the copies that killed processes have left, and that none will take over.
func (l *Loader) TidyCopies() { l.shelf.Tidy() }

// copiesOf returns an item for each block, or nil if the dataset is read where it lies.
func (l *Loader) copiesOf(d *dataset) (items []*shelf.Item) {
	if !l.cache.IsRemote() && !slices.ContainsFunc(d.Parts, func(p cache.Part) bool { return p.Compression != part.None }) {
		return nil
	}
	for _, at := range d.places {
		p := &d.Parts[at.part]
		fetch := func(ctx context.Context, to io.Writer) error {
			err := fault.Contain(func() error {
				return part.WriteCopy(to, d.layout, *p, at.block, func(offset, length int64) (io.ReadCloser, error) {
					return l.cache.ReadPart(ctx, *p, offset, length)
				})
			})
			if fault.IsFull(err) {
				return fault.Full.Errorf("no room is left for a copy of a block (%v); lower the server's --disk, or give it another --disk-dir", err)
			}
			return err
		}
		items = append(items, &shelf.Item{Name: fmt.Sprint(p.SHA256, ".", at.block), Size: p.Blocks[at.block].CopySize(), Fetch: fetch})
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
	return fault.Contain(func() error { return p.CheckBlock(0) })
}

var errBadCopies = errors.New("the server's copies of blocks keep going bad; check the disk of its --disk-dir")

// isBadCopy reports whether an error from reading copies may be mended by fetching them again.
func isBadCopy(err error) bool {
	return errors.Is(err, fault.Damaged) || errors.Is(err, fs.ErrNotExist)
}

// checkDisk refuses a request whose blocks would be fetched again and again. A batch may have rows
// from two windows, and the next window is fetched while one is served, so two must fit.
func (l *Loader) checkDisk(d *dataset, p *Plan) error {
	if d.copies == nil {
		return nil
	}
	disk, err := l.shelf.Limit()
	if err != nil || d.copyBytes <= disk {
		return err
	}
	rows, _ := p.schedule.Size(0, 0)
	step := int64(min(float64(p.schedule.Shards)*float64(meanRowBytes(d.summary)), float64(d.largestBlock)) * float64(rows))
	window, size := d.largestBlock, func(bytes int64) string { return humanize.IBytes(uint64(bytes)) }
	if p.start.Order != storedOrder {
		window = max(window, min(p.Request.ShuffleWindow, d.summary.RowBytes))
	}
	switch {
	case d.largestBlock > disk/2:
		return fault.TooLarge.Errorf("the dataset has blocks of %s, and two must fit the server's --disk of %s; raise that", size(d.largestBlock), size(disk))
	case window > disk/2:
		return fault.TooLarge.Errorf(`shuffling %s at once does not fit the server's --disk of %s; ask for a "shuffle_window" of at most %d (%s), or raise --disk to %s`,
			size(window), size(disk), disk/2, size(disk/2), size(min(2*window, d.copyBytes)*17/16))
	case window+step > disk:
		return fault.TooLarge.Errorf(`a step of all shards spans %s, which does not fit the server's --disk of %s; lower batch_size, or raise --disk`, size(window+step), size(disk))
	}
	return nil
}

// lookahead tells the shelf which blocks a stream is in, and which it will reach next.
type lookahead struct {
	reader          *shelf.Reader
	copies          []*shelf.Item
	current, coming []epoch.Visit
	until           int64 // the position up to which nothing changes
}

func (l *Loader) newLookahead(d *dataset, p *Plan) *lookahead {
	a := &lookahead{reader: l.shelf.NewReader(), copies: d.copies}
	if p.Steps() > 1 { // a single batch asks for just what it needs
		selection, first := p.Request.Batches, p.start.Position+int64(p.Request.Shard)
		end := p.schedule.After(selection.Start + (p.Steps()-1)*selection.Stride)
		a.coming = slices.DeleteFunc(p.visits(d.blocks), func(v epoch.Visit) bool { return v.From >= end || !v.Concerns(first, p.schedule.Shards) })
	}
	return a
}

// moveTo is called before the batch that lies between two positions.
func (a *lookahead) moveTo(from, to int64) {
	if from < a.until && (len(a.coming) == 0 || a.coming[0].From >= to) {
		return
	}
	for len(a.coming) > 0 && a.coming[0].From < to {
		a.current, a.coming = append(a.current, a.coming[0]), a.coming[1:]
	}
	a.current = slices.DeleteFunc(a.current, func(v epoch.Visit) bool { return v.Until <= from })

	var wanted []*shelf.Item
	var bytes int64
	a.until = math.MaxInt64
	for _, v := range a.current {
		wanted, bytes, a.until = append(wanted, a.copies[v.Block]), bytes+a.copies[v.Block].Size, min(a.until, v.Until)
	}
	for i, left := 0, max(bytes, minLookahead); i < len(a.coming) && left > 0; i++ {
		item := a.copies[a.coming[i].Block]
		wanted, left = append(wanted, item), left-item.Size
	}
	a.reader.Want(wanted)
}
