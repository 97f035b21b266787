package stream

import (
	"bytes"
	"context"
	"errors"
	"io"
	"io/fs"
	"path/filepath"
	"strconv"

	"github.com/flightsrv/flightsrv/cache"
	"github.com/flightsrv/flightsrv/internal/fault"
	"github.com/flightsrv/flightsrv/internal/outage"
	"github.com/flightsrv/flightsrv/internal/part"
	"github.com/flightsrv/flightsrv/internal/plan"
	"github.com/flightsrv/flightsrv/internal/stream/blockcache"
	"github.com/flightsrv/flightsrv/internal/sys/mmap"
	"github.com/flightsrv/flightsrv/internal/ui/display"
)

// usesCopies reports whether a group is read from local, uncompressed copies of its blocks.
func (l *Loader) usesCopies(g *plan.ColumnGroup) bool {
	return g.Compressed || (l.cache.IsRemote() && g.Rows > 0)
}

// copyBytes returns the room for all the block copies of some groups.
func (l *Loader) copyBytes(reads []groupRead) (bytes int64) {
	for _, g := range reads {
		if l.usesCopies(g.ColumnGroup) {
			bytes += g.CopyBytes
		}
	}
	return bytes
}

func newBlockCache(c *cache.Cache, evicted func(name string)) *blockcache.Cache {
	dir, limit := c.CopyDir()
	folder := "fetched"
	if !c.IsRemote() { // these are not kept, since that would undo the compression
		folder = "decompressed"
	}
	return blockcache.New(blockcache.Config{Parent: filepath.Join(dir, folder), Limit: limit, Keep: c.IsRemote(), Evicted: evicted})
}

// DiskOutages returns one while streams wait for room on the disk.
func (l *Loader) DiskOutages() []outage.Outage { return l.copies.Outages() }

// TidyCopies deletes the copies that killed processes left behind, unless they can be reused.
func (l *Loader) TidyCopies() { l.copies.Tidy() }

func copyName(block part.BlockRef) string { return block.Part.SHA256 + "." + strconv.Itoa(block.Index) }

func (l *Loader) newCopy(g *plan.ColumnGroup, block part.BlockRef) *blockcache.Item {
	p, index := block.Part, block.Index
	fetch := func(ctx context.Context, to io.Writer) error {
		return fault.Recover(func() error {
			source, err := l.rangesOf(ctx, p)
			if err != nil {
				return err
			}
			return part.WriteCopy(to, g.Layout, *p, index, source)
		})
	}
	return &blockcache.Item{Name: copyName(block), Size: block.Block().CopySize(), Fetch: fetch}
}

// rangesOf returns a reader of a part. It fetches a small one with one request, since a folder of samples has thousands.
func (l *Loader) rangesOf(ctx context.Context, p *part.Info) (part.RangeReader, error) {
	const smallBytes = 1 << 20
	fetch := func(offset, length int64) (io.ReadCloser, error) {
		l.fetched.Add(length)
		return l.cache.ReadPart(ctx, *p, offset, length)
	}
	if p.Size > smallBytes || len(p.Blocks) > 1 {
		return fetch, nil
	}
	body, err := fetch(0, p.Size)
	if err != nil {
		return nil, err
	}
	defer body.Close()
	whole := make([]byte, p.Size)
	_, err = io.ReadFull(body, whole)
	return func(offset, length int64) (io.ReadCloser, error) {
		return io.NopCloser(io.NewSectionReader(bytes.NewReader(whole), offset, length)), nil
	}, err
}

// openCopy maps a copy that the caller holds.
func (l *Loader) openCopy(g *plan.ColumnGroup, block part.BlockRef, recheck bool) (*mappedPart, error) {
	name := copyName(block)
	return l.mapped.acquire(name, recheck,
		func() (*mmap.File, error) { return mmap.Open(l.copies.Path(name)) },
		func(data []byte) (*part.Reader, error) {
			return part.OpenCopy(g.Layout, *block.Part, block.Index, data)
		})
}

// checkCopy verifies every page of a copy that the caller holds.
func (l *Loader) checkCopy(g *plan.ColumnGroup, block part.BlockRef) error {
	l.mapped.Remove(copyName(block)) // to forget which pages passed before
	p, err := l.openCopy(g, block, false)
	if err != nil {
		return err
	}
	defer p.release()
	return fault.Recover(func() error { return p.CheckBlock(0) })
}

var errBadCopies = fault.Errorf("the server's copies of blocks keep going bad; check the disk of its %s", fault.Setting("disk_dir"))

// isBadCopy reports whether fetching the copies again may fix an error.
func isBadCopy(err error) bool {
	return errors.Is(err, fault.Damaged) || errors.Is(err, fs.ErrNotExist)
}

// checkDisk refuses a request whose blocks would be fetched again and again. Two shuffle windows must
// fit: a batch may have rows of both, and the next is fetched while one is served.
func (l *Loader) checkDisk(p *Prepared) error {
	if p.Steps() == 0 {
		return nil
	}
	var total, largest, windowBytes, stepBytes int64
	var windows float64 // the bytes of copies for each byte of the shuffle window
	from, to := p.Epoch.DrawRange(0)
	_, rows := p.Epoch.MaxBatchRows()
	for _, g := range p.reads {
		s, drawn := p.Sources[g.source], p.Epoch.Phases[0].Mix.Sources[g.source]
		if !l.usesCopies(g.ColumnGroup) || drawn.Len == 0 {
			continue
		}
		// The order counts the bytes of the first group. Another group has more or fewer for the same rows.
		base := s.ColumnGroups[0]
		ratio := float64(g.RowBytes) / float64(max(base.RowBytes, 1))
		scaled := func(bytes int64) int64 { return int64(float64(bytes) * ratio) }
		used, block := scaled(drawn.Bytes()), max(g.LargestBlock, scaled(base.LargestBlock))
		blocksPerDraw := 1 + ((p.Epoch.RowsPerDraw-1)*int64(base.Blocks.Len())+s.Rows-1)/s.Rows
		total, largest = total+min(g.CopyBytes, blocksPerDraw*(used+g.CopyBytes-g.RowBytes)), largest+blocksPerDraw*block
		window := block
		if *p.Request.Shuffle && s.RowGroups == nil {
			window = max(window, scaled(min(p.Request.ShuffleWindow, drawn.Bytes())))
		}
		windowBytes, windows = windowBytes+blocksPerDraw*window, windows+float64(blocksPerDraw)*ratio
		span := float64(to[g.source]-from[g.source]) * float64(used) / float64(drawn.Len)
		if p.Epoch.Phases[0].Groups == nil {
			span = min(span, float64(rows*block))
		}
		stepBytes += int64(min(span, float64(used))) + 2*max(scaled(drawn.TileBytes())-window, 0)
	}
	if total == 0 {
		return nil
	}
	disk, err := l.copies.Limit()
	setting := fault.Setting("disk")
	limit := fault.Textf("the server's %s of %s", setting, display.Size(disk))
	switch {
	case err != nil || total <= disk:
		return err
	case (max(largest, windowBytes) > disk/2 || windowBytes+stepBytes > disk) && l.copies.IsCrowded(p.Request.Batches.Start > 0):
		return l.copies.NoRoom(min(total, max(2*max(largest, windowBytes), windowBytes+stepBytes)))
	case largest > disk/2:
		return fault.TooLarge.Errorf("a row is fetched in blocks of %s, and twice that must fit %s; raise that", display.Size(largest), limit)
	case windowBytes > disk/2:
		window := int64(float64(disk/2) / windows)
		return fault.TooLarge.Errorf("shuffling %s at once does not fit %s; ask for a %s of at most %d (%s), or raise %s to %s",
			display.Size(windowBytes), limit, fault.Option("shuffle_window"), window, display.Size(window), setting, display.Size(min(2*windowBytes, total)*17/16))
	case windowBytes+stepBytes > disk:
		return fault.TooLarge.Errorf("a step of all shards spans %s, which does not fit %s; lower %s, or raise %s", display.Size(windowBytes+stepBytes), limit, p.sizeOption(), setting)
	}
	return nil
}
