package cache

import (
	"bytes"
	"context"
	"errors"
	"io/fs"
	"os"
	"strconv"
	"strings"
	"sync"

	"github.com/flightsrv/flightsrv/internal/fault"
	"github.com/flightsrv/flightsrv/internal/parallel"
	"github.com/flightsrv/flightsrv/schema"
)

// listSuffix ends the name of a claim that lists its parts. A claim of one is named for it, and
// is empty, which spares it a sync.
const listSuffix = ".list"

// claim keeps collectors off parts, which need not exist yet, for as long as the draft's lease lives.
func (d *Draft) claim(ctx context.Context, parts []Part) error {
	d.mu.Lock()
	l, err := d.announce()
	if err != nil {
		d.mu.Unlock()
		return err
	}
	file := claimsDir + l.ID + "." + strconv.Itoa(len(d.claims)) + listSuffix
	if len(parts) == 1 {
		file = claimsDir + l.ID + "." + parts[0].SHA256
	}
	d.claims = append(d.claims, file)
	d.mu.Unlock()
	if len(parts) == 1 {
		err = d.cache.store.Touch(ctx, file)
	} else {
		err = d.cache.store.Save(ctx, file, []byte(strings.Join(hashesOf(parts), "\n")))
	}
	if err != nil {
		return err
	}
	return l.Await(ctx)
}

// place makes sure that the cache holds the parts, whole and durably, until Discard.
func (d *Draft) place(ctx context.Context, parts []Part) error {
	var unclaimed []Part
	for _, p := range parts {
		if _, begun := d.placing.Load(p.SHA256); !begun {
			unclaimed = append(unclaimed, p)
		}
	}
	if len(unclaimed) > 0 {
		if err := d.claim(ctx, unclaimed); err != nil {
			return err
		}
	}
	if !d.marked.Load() {
		if err := d.cache.markFormat(ctx); err != nil {
			return err
		}
		d.marked.Store(true)
	}
	return parallel.Each(ctx, len(parts), func(ctx context.Context, i int) error {
		once, _ := d.placing.LoadOrStore(parts[i].SHA256, sync.OnceValue(func() error { return d.put(ctx, parts[i]) }))
		return once.(func() error)()
	})
}

// put replaces a part that is missing or damaged with the draft's own, if it has one.
func (d *Draft) put(ctx context.Context, p Part) error {
	c := d.cache
	reported, err := c.exists(ctx, damagedDir+p.SHA256)
	if err == nil {
		err = c.checkPart(ctx, p, reported)
	}
	d.mu.Lock()
	staged := d.sealed[p.SHA256]
	adopt := errors.Is(err, fault.Damaged) && staged != ""
	if adopt {
		d.added[p.SHA256] = true
	}
	d.mu.Unlock()
	switch {
	case err == nil:
		_ = os.Remove(staged)
		return c.store.Sync(ctx, partsDir)
	case !adopt:
		return err
	}
	if err := c.store.Adopt(ctx, staged, partFile(p.SHA256), p.SHA256); err != nil || !reported {
		return err
	}
	return c.store.Remove(ctx, damagedDir+p.SHA256)
}

// list notes that a manifest or a unit lists the parts, and reports whether the draft added any of them.
func (d *Draft) list(parts []Part) (added bool) {
	d.mu.Lock()
	defer d.mu.Unlock()
	for _, p := range parts {
		d.listed[p.SHA256], added = true, added || d.added[p.SHA256]
	}
	return added
}

// Publish makes parts a dataset, and reports whether the cache already held all of it. The parts are
// sealed or reused. A damaged file of the same name is replaced. After a failure, no manifest lacks a part.
func (d *Draft) Publish(ctx context.Context, fields []schema.Field, parts []Part) (_ *Dataset, existed bool, _ error) {
	c, manifest := d.cache, Manifest{Format: Format, Fields: fields, Parts: parts}
	for _, p := range parts {
		manifest.Rows += p.Rows
	}
	data := encode(manifest)
	id := ID(hash(data))
	d.marked.Store(false) // a long conversion may outlive an upgrade
	if err := d.place(ctx, parts); err != nil {
		return nil, false, err
	}
	release, err := c.hold(ctx, id, "")
	if err != nil {
		return nil, false, err
	}
	d.keepUntilDiscard(release)
	if err := d.confirm(ctx, parts); err != nil {
		return nil, false, err
	}
	if err := c.reprieve(ctx, id); err != nil {
		return nil, false, err
	}
	found, _ := c.store.Load(ctx, manifestFile(id))
	if existed = bytes.Equal(found, data); existed {
		err = c.store.Sync(ctx, manifestsDir)
	} else {
		err = c.store.Save(ctx, manifestFile(id), data)
	}
	if err == nil { // the lease may have lapsed on the way there
		if err = d.confirm(ctx, parts); errors.Is(err, errCollected) && !existed {
			_ = c.store.Remove(ctx, manifestFile(id))
		}
	}
	if err != nil {
		return nil, false, err
	}
	return &Dataset{id, manifest}, !d.list(parts) && existed, nil
}

func (d *Draft) keepUntilDiscard(release func() bool) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.holds = append(d.holds, release)
}

var errCollected = errors.New("the conversion stood still for so long that a collection took its parts; warm the source again")

// confirm claims the parts anew, and looks for them, if a collector may have taken the draft for dead.
func (d *Draft) confirm(ctx context.Context, parts []Part) error {
	d.mu.Lock()
	l, err := d.announce()
	if err != nil || l.Unbroken() {
		d.mu.Unlock()
		return err
	}
	err = d.addLease()
	d.mu.Unlock()
	if err == nil {
		err = d.claim(ctx, parts)
	}
	if err != nil {
		return err
	}
	return parallel.Requests(ctx, len(parts), func(ctx context.Context, i int) error {
		_, err := d.cache.store.Stat(ctx, partFile(parts[i].SHA256))
		if errors.Is(err, fs.ErrNotExist) {
			return errCollected
		}
		return err
	})
}
