package cache

import (
	"bytes"
	"context"
	"errors"
	"io/fs"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/flightsrv/flightsrv/internal/fault"
	"github.com/flightsrv/flightsrv/internal/sys/parallel"
	"github.com/flightsrv/flightsrv/protocol"
	"github.com/flightsrv/flightsrv/schema"
)

// Store makes sure that the cache holds the parts, undamaged and durably, until Discard.
func (d *Draft) Store(ctx context.Context, parts []Part) error {
	var unclaimed []Part
	for _, p := range parts {
		if _, begun := d.storing.Load(p.SHA256); !begun {
			unclaimed = append(unclaimed, p)
		}
	}
	if len(unclaimed) > 0 {
		if err := d.claimTogether(ctx, unclaimed); err != nil {
			return err
		}
	}
	if !d.formatChecked.Load() {
		if err := d.cache.ensureFormatFile(ctx); err != nil {
			return err
		}
		d.formatChecked.Store(true)
	}
	return parallel.Each(ctx, len(parts), func(ctx context.Context, i int) error {
		once, _ := d.storing.LoadOrStore(parts[i].SHA256, sync.OnceValue(func() error { return d.storePart(ctx, parts[i]) }))
		return once.(func() error)()
	})
}

// markStored makes Store skip a part that the draft has claimed and checked.
func (d *Draft) markStored(p Part) { d.storing.LoadOrStore(p.SHA256, func() error { return nil }) }

// storePart uploads the draft's copy of a part, if it has one and the cache's is missing or damaged.
func (d *Draft) storePart(ctx context.Context, p Part) error {
	c := d.cache
	reported, err := c.exists(ctx, damagedDir+p.SHA256)
	if err == nil {
		err = c.checkPart(ctx, p, reported)
	}
	d.mu.Lock()
	staged := d.finished[p.SHA256]
	upload := errors.Is(err, fault.Damaged) && staged != ""
	if upload {
		d.added[p.SHA256] = true
	}
	d.mu.Unlock()
	switch {
	case err == nil:
		_ = os.Remove(staged)
		return c.store.Sync(ctx, partsDir)
	case !upload:
		return err
	}
	if err := c.store.Upload(ctx, staged, partFile(p.SHA256), p.SHA256); err != nil || !reported {
		return err
	}
	return c.store.Remove(ctx, damagedDir+p.SHA256)
}

// markListed records that a manifest or a unit lists the parts. It reports whether the draft added any of them.
func (d *Draft) markListed(parts []Part) (added bool) {
	d.mu.Lock()
	defer d.mu.Unlock()
	for _, p := range parts {
		d.listed[p.SHA256], added = true, added || d.added[p.SHA256]
	}
	return added
}

// Publish makes a dataset of finished or reused parts, and reports whether the cache already held all of it.
// It replaces damaged files, and keeps an earlier origin. After a failure, no manifest lacks a part.
func (d *Draft) Publish(ctx context.Context, fields []schema.Field, parts []Part, origin protocol.Origin) (_ *Dataset, existed bool, _ error) {
	return d.PublishManifest(ctx, NewManifest(schema.Names(fields), Group{Fields: fields, Parts: parts}), origin)
}

// PublishManifest is Publish for a dataset of any number of column groups.
func (d *Draft) PublishManifest(ctx context.Context, manifest Manifest, origin protocol.Origin) (_ *Dataset, existed bool, _ error) {
	c, parts := d.cache, manifest.Parts()
	d.formatChecked.Store(false) // a newer release may have upgraded the cache meanwhile
	if err := d.Store(ctx, parts); err != nil {
		return nil, false, err
	}
	stored, pages, err := d.encodeManifest(ctx, manifest)
	if err != nil {
		return nil, false, err
	}
	data := encode(stored)
	id := ID(hash(data))
	dataset, err := stored.dataset(id)
	if err != nil {
		return nil, false, err
	}
	release, err := c.hold(ctx, id, "")
	if err != nil {
		return nil, false, err
	}
	d.keepUntilDiscard(release)
	if err := d.recheckParts(ctx, parts, pages...); err != nil {
		return nil, false, err
	}
	if err := c.cancelDelete(ctx, id); err != nil {
		return nil, false, err
	}
	found, loadErr := c.store.Load(ctx, manifestFile(id))
	if errors.Is(loadErr, fs.ErrNotExist) {
		c.noteNew(ctx, id)
	}
	if existed = bytes.Equal(found, data); existed {
		err = c.store.Sync(ctx, manifestsDir)
	} else {
		err = c.store.Save(ctx, manifestFile(id), data)
	}
	if err == nil { // the lease may have lapsed during the write
		if err = d.recheckParts(ctx, parts, pages...); errors.Is(err, errCollected) && !existed {
			_ = c.store.Remove(ctx, manifestFile(id))
		}
	}
	if err != nil {
		return nil, false, err
	}
	d.memo.keepWith(id)
	if !existed {
		c.indexPublished(ctx, id)
	}
	added := d.markListed(parts)
	added = d.markListed(pages) || added
	return dataset, existed && !added, c.setOrigin(ctx, id, origin)
}

func (d *Draft) keepUntilDiscard(release func() bool) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.holds = append(d.holds, release)
}

// listSuffix ends the name of a claim that lists several parts. A claim of one part has the part in
// its name and is empty, so it needs no sync.
const listSuffix = ".list"

// claim protects parts, which need not exist yet, from collection while the draft's lease lives.
func (d *Draft) claim(ctx context.Context, parts []Part) error {
	d.mu.Lock()
	l, err := d.ensureLease()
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
	return l.WaitForCollectors(ctx, &d.cache.leases.scopes, hashesOf(parts)...)
}

var errCollected = errors.New("the conversion stood still for so long that a collection deleted its parts; warm the source again")

// recheckParts claims the parts and pages again and checks that they exist, if the draft's lease has ever lapsed.
func (d *Draft) recheckParts(ctx context.Context, parts []Part, pages ...Part) error {
	d.mu.Lock()
	l, err := d.ensureLease()
	if err != nil || l.NeverLapsed() {
		d.mu.Unlock()
		return err
	}
	err = d.addLease()
	d.mu.Unlock()
	all := slices.Concat(parts, pages)
	if err == nil {
		err = d.claim(ctx, all)
	}
	if err != nil {
		return err
	}
	return parallel.Requests(ctx, len(all), func(ctx context.Context, i int) error {
		file := partFile(all[i].SHA256)
		if i >= len(parts) {
			file = pageFile(all[i].SHA256)
		}
		_, err := d.cache.store.Stat(ctx, file)
		if errors.Is(err, fs.ErrNotExist) {
			return errCollected
		}
		return err
	})
}
