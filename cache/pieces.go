package cache

import (
	"context"
	"slices"
	"time"

	"github.com/flightsrv/flightsrv/cache/internal/lease"
	"github.com/flightsrv/flightsrv/internal/fault"
)

// A piece is a Unit that has an Owner: a function's output for some rows, or some rows of a source. It may have taken hours, so
// unlike other units it keeps its parts from collection, even though no dataset lists them yet.

// PieceLife is how long a collection with no limits spares a piece that no dataset lists.
const PieceLife = 7 * 24 * time.Hour

// HoldPieces keeps every piece of an owner until release, including those that are saved meanwhile.
func (c *Cache) HoldPieces(ctx context.Context, owner Key) (release func(), _ error) {
	return c.shareLease(ctx, string(owner), nil)
}

// TryClaim reserves the work on a key until release, or until this process dies. It returns nil if another
// caller has it. Two that ask at once may both be refused.
//
// A claim only saves work: if it lapses, two writers save the same unit.
func (c *Cache) TryClaim(ctx context.Context, key Key) (release func(), _ error) {
	if !isHash(string(key)) {
		return nil, fault.Invalid.Errorf("%.80q is not the key of a piece; pass one that the map action gave", key)
	}
	l, err := lease.Take(ctx, c.store, lease.Users, string(key))
	if err != nil {
		return nil, err
	}
	users, err := lease.List(ctx, c.store, lease.Users, l.Now)
	if err != nil || slices.ContainsFunc(users, func(u lease.Holder) bool { return u.Live && u.Subject == string(key) && u.ID != l.ID }) {
		l.Release()
		return nil, err
	}
	return l.Release, nil
}

// KeepWith keeps the parts of a dataset's pieces for as long as its own, even those that it does not list
// because they are empty or had to be rewritten.
func (d *Draft) KeepWith(ctx context.Context, key Key, dataset *Dataset, parts []Part) error {
	own, err := d.cache.fileRecords(ctx, dataset)
	if err != nil {
		return err
	}
	u, listed := Unit{Parts: own}, make(map[string]bool)
	for _, p := range own {
		listed[p.SHA256] = true
	}
	for _, p := range parts {
		if !listed[p.SHA256] {
			u.Keeps, listed[p.SHA256] = append(u.Keeps, p.SHA256), true
		}
	}
	if u.Keeps == nil {
		return nil
	}
	return d.cache.store.Save(ctx, unitFile(key), encodeChecked(string(key), u))
}

// sparePieces keeps the recent pieces that no dataset lists, and those of KeepWith, unless the cache is over the policy's size.
// Call it before any dataset is dropped, so that a dropped dataset's pieces go with it.
func (p *deletePlan) sparePieces(policy Policy) {
	life, spared, bytes := PieceLife, make(map[ref]bool), int64(0)
	if policy.OlderThan != nil {
		life = min(life, *policy.OlderThan)
	}
	spare := func(parts refSet) {
		for _, part := range parts {
			if !p.needs(part) && !spared[part] {
				spared[part], bytes = true, bytes+p.content[part].size
			}
		}
	}
	for _, u := range p.units {
		if u.owner != "" && p.now.Sub(u.modified) < life {
			spare(u.parts)
		}
		if p.isListed(u) {
			spare(u.keeps)
		}
	}
	if policy.MaxSize == nil || p.size+bytes <= *policy.MaxSize {
		p.spared, p.size, p.report.Unfinished = spared, p.size+bytes, bytes
	}
}

// isListed reports whether the remaining datasets list all of a unit's parts.
func (p *deletePlan) isListed(u *unitState) bool {
	return !slices.ContainsFunc(u.parts, func(part ref) bool { return p.refs[part] == 0 })
}

// unspareOrphans lets the parts of KeepWith go with their datasets. Call it once those are dropped.
func (p *deletePlan) unspareOrphans() {
	isWanted := make(map[ref]bool)
	for _, u := range p.units {
		isListed := p.isListed(u)
		for _, part := range u.keeps {
			isWanted[part] = isWanted[part] || isListed
		}
	}
	for part, wanted := range isWanted {
		if size := p.content[part].size; !wanted && p.spared[part] {
			p.spared[part], p.size, p.report.Unfinished = false, p.size-size, p.report.Unfinished-size
		}
	}
}
