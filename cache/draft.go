package cache

import (
	"cmp"
	"context"
	"errors"
	"io"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/flightsrv/flightsrv/cache/internal/lease"
	"github.com/flightsrv/flightsrv/internal/storage/local"
	"github.com/flightsrv/flightsrv/internal/sys/workdir"
)

// stagedSuffix ends the name of a draft's file, which begins with the id of the draft's lease.
const stagedSuffix = ".staged"

// Draft is a dataset that is being looked up or written. Readers do not see it until Publish, and
// no collection deletes its files until Discard. It is safe for concurrent use.
//
// A writer first calls Lookup. If that finds nothing, it calls Reuse, writes the remaining parts with
// Stage, FinishPart and SaveUnit, and then calls Publish, SaveKey and [Cache.ApplyNaming].
type Draft struct {
	cache *Cache
	ctx   context.Context
	memo  *Memo
	spill spill

	mu            sync.Mutex
	leases        []*lease.Lease // the last is current; none until the draft writes
	dir           *workdir.Dir   // where a remote cache's files are staged
	staged        []*os.File
	finished      map[string]string // a part's hash to its staged file
	claims        []string
	formatChecked atomic.Bool // the format file exists, and is not too new
	holds         []func() bool

	batches claimBatches
	storing sync.Map        // a part's hash to the function that stores it, once
	added   map[string]bool // the parts that the cache lacked
	listed  map[string]bool // the parts that the draft's manifest or units list, which Discard keeps
}

// NewDraft starts a dataset, and writes nothing yet. The caller must Discard the draft, published or not.
func (c *Cache) NewDraft(ctx context.Context) *Draft {
	return &Draft{cache: c, ctx: ctx, memo: c.newMemo(ctx),
		finished: make(map[string]string), added: make(map[string]bool), listed: make(map[string]bool)}
}

// ensureLease returns the draft's lease. The caller holds d.mu.
func (d *Draft) ensureLease() (*lease.Lease, error) {
	if len(d.leases) == 0 {
		if _, err := d.cache.checkFormat(d.ctx); err != nil {
			return nil, err
		}
		if err := d.addLease(); err != nil {
			return nil, err
		}
	}
	return d.leases[len(d.leases)-1], nil
}

func (d *Draft) addLease() error {
	l, err := lease.Take(d.ctx, d.cache.store, lease.Users, "")
	if err == nil {
		d.leases = append(d.leases, l)
	}
	return err
}

// Stage returns an empty file, for a part or for scratch. Discard closes and removes it.
func (d *Draft) Stage() (f *os.File, err error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	l, err := d.ensureLease() // first, so that a bucket which refuses writes says so before the work
	if err != nil {
		return nil, err
	}
	base := l.ID + "." + strconv.Itoa(len(d.staged)+1) + stagedSuffix
	if d.cache.IsRemote() {
		f, err = d.stageLocally(base)
	} else {
		f, err = d.cache.local.Stage(base)
	}
	if err == nil {
		d.staged = append(d.staged, f)
	}
	return f, err
}

// stageLocally also deletes the files that crashed writers on this machine have staged.
func (d *Draft) stageLocally(base string) (_ *os.File, err error) {
	if d.dir == nil {
		if d.dir, err = workdir.Acquire(d.cache.stagingDirs()); err != nil {
			return nil, err
		}
	}
	return os.OpenFile(filepath.Join(d.dir.Path, base), os.O_RDWR|os.O_CREATE|os.O_EXCL, 0o600)
}

func (c *Cache) stagingDirs() (parent string, _ workdir.Leftovers) {
	return filepath.Join(c.options.DiskDir, "staging"), workdir.Leftovers{Delete: []string{stagedSuffix}}
}

// StagingDisk returns a folder on the disk that holds the files of Stage.
func (c *Cache) StagingDisk() string {
	if c.IsRemote() {
		return c.options.DiskDir
	}
	return c.location
}

// PartWriter returns the writer with which to fill a file from Stage with a part. In a local cache it keeps the disk
// busy from the start, so that FinishPart has little left to wait for.
func (d *Draft) PartWriter(f *os.File) io.Writer {
	if d.cache.IsRemote() {
		return f
	}
	return local.NewEagerWriter(f)
}

// FinishPart closes a file from Stage that now holds the part p. A remote cache uploads it at once,
// so that the local disk need not hold the whole dataset.
func (d *Draft) FinishPart(ctx context.Context, f *os.File, p Part) error {
	var err error
	if !d.cache.IsRemote() {
		err = d.cache.local.Fsync(f)
	}
	if err = errors.Join(err, f.Close()); err != nil {
		return err
	}
	d.mu.Lock()
	duplicate := d.finished[p.SHA256]
	d.finished[p.SHA256] = cmp.Or(duplicate, f.Name())
	d.mu.Unlock()
	if duplicate != "" {
		_ = os.Remove(f.Name())
	}
	if d.cache.IsRemote() {
		return d.Store(ctx, []Part{p})
	}
	return nil
}

// DropParts abandons the parts finished so far, so that the writer can start over. Discard then
// deletes the draft's units too, unless a dataset lists their parts.
func (d *Draft) DropParts() {
	d.mu.Lock()
	defer d.mu.Unlock()
	for _, staged := range d.finished {
		_ = os.Remove(staged)
	}
	clear(d.finished)
	clear(d.listed)
	d.storing.Clear()
}

// Discard removes what the draft has made, except for a published dataset and saved units.
// What it fails to remove is left to the next collection.
func (d *Draft) Discard() {
	d.closeMemo()
	d.mu.Lock()
	defer d.mu.Unlock()
	for _, f := range d.staged {
		_ = f.Close()
		_ = os.Remove(f.Name())
	}
	for _, release := range d.holds {
		release()
	}
	ctx, cancel := detach(d.ctx, cleanupTimeout+time.Duration(len(d.claims))*time.Second/50)
	defer cancel()
	unreachable := d.cache.store.RemoveNoSync(ctx, d.claims...) != nil
	for _, l := range d.leases {
		l.Release()
	}
	if d.dir != nil {
		d.dir.Release()
	}
	maps.DeleteFunc(d.added, func(sha256 string, _ bool) bool { return d.listed[sha256] })
	if len(d.added) > 0 && !unreachable {
		ctx, cancel := detach(d.ctx, deleteTimeout)
		defer cancel()
		if err := d.cache.deleteUnlisted(ctx, slices.Collect(maps.Keys(d.added))); err != nil {
			d.cache.log.Warn("some parts that are not needed stay until the next collection", "error", err)
		}
	}
	d.staged, d.holds, d.claims, d.leases, d.dir = nil, nil, nil, nil, nil
	clear(d.added)
}
