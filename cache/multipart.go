package cache

import (
	"context"
	"encoding/json"
	"errors"
	"io/fs"
	"strings"

	"github.com/google/uuid"

	"github.com/flightsrv/flightsrv/cache/internal/lease"
	"github.com/flightsrv/flightsrv/internal/fault"
	"github.com/flightsrv/flightsrv/internal/sys/parallel"
)

// unitSuffix ends the name of a unit that was contributed to a joint draft. It lies among the claims.
const unitSuffix = ".unit"

// MultipartDraft is a draft that many processes write, each through a Draft of its own.
//
// It is nothing but files: a lease, and under that a claim for each part and the units themselves.
// So any process can add to it, renew it or end it, and once no one renews it, collectors take all of it.
type MultipartDraft struct {
	ID    string // for [Cache.Joint], in any process
	cache *Cache
}

// BeginMultipart starts a joint draft. The caller must Renew it every few seconds, and End it.
func (c *Cache) BeginMultipart(ctx context.Context) (MultipartDraft, error) {
	j := MultipartDraft{uuid.NewString(), c}
	if err := c.ensureFormatFile(ctx); err != nil {
		return j, err
	}
	return j, c.store.Touch(ctx, j.leaseFile())
}

// OpenMultipart returns the joint draft with an id, unless it has ended.
func (c *Cache) OpenMultipart(ctx context.Context, id string) (MultipartDraft, error) {
	if parsed, _, ok := lease.Parse(id); !ok || parsed != id {
		return MultipartDraft{}, fault.Invalid.Errorf("%.60q is not a draft's id; pass the one that the begin action gave", id)
	}
	j := MultipartDraft{id, c}
	return j, j.check(ctx)
}

// leaseFile has a subject of its own, so that the id of another kind of lease ends nothing.
func (j MultipartDraft) leaseFile() string {
	return lease.Users + j.ID + "." + hash([]byte("joint draft"))
}

func (j MultipartDraft) claimFile(rest string) string { return claimsDir + j.ID + "." + rest }

func (j MultipartDraft) check(ctx context.Context) error {
	open, err := j.cache.exists(ctx, j.leaseFile())
	if !open && err == nil {
		return j.errExpired("is not in this cache")
	}
	return err
}

func (j MultipartDraft) errExpired(what string) error {
	return fault.NotFound.Errorf("draft %s %s: it has ended, or was collected after %v without a renewal; convert the source again", j.ID, what, lease.Life)
}

// Renew keeps collectors off the draft for the life of a lease.
func (j MultipartDraft) Renew(ctx context.Context) error {
	return j.cache.store.Touch(ctx, j.leaseFile())
}

// AddUnit hands a unit and its sealed parts over from d, and returns the key to Take it by.
// The key is the unit's hash, so whoever holds it cannot change what it says.
func (j MultipartDraft) AddUnit(ctx context.Context, d *Draft, u Unit) (Key, error) {
	if err := d.storeParts(ctx, u.Parts); err != nil {
		return "", err
	}
	data := encode(u)
	key := NewKey(data)
	files := []string{j.claimFile(string(key) + unitSuffix)}
	err := j.cache.store.Save(ctx, files[0], data)
	for _, part := range hashesOf(u.Parts) {
		if files = append(files, j.claimFile(part)); err == nil {
			err = j.cache.store.Touch(ctx, j.claimFile(part))
		}
	}
	if err == nil {
		err = d.handOver(ctx, u.Parts)
	}
	if err != nil {
		return "", err
	}
	// End drops the lease before it lists the claims, so either it sees these, or this sees it.
	if err := j.check(ctx); err != nil {
		if errors.Is(err, fault.NotFound) {
			_ = j.cache.store.RemoveNoSync(ctx, files...) // or else gc does
		}
		return "", err
	}
	d.markListed(u.Parts)
	return key, nil
}

// handOver returns once other claims, which have just been written, can stand in for the draft's own.
// A collector that listed the claims before them must still find the draft's lease.
func (d *Draft) handOver(ctx context.Context, parts []Part) error {
	d.mu.Lock()
	l, err := d.ensureLease()
	d.mu.Unlock()
	if err == nil {
		err = l.Await(ctx)
	}
	if err != nil {
		return err
	}
	return d.recheckParts(ctx, parts)
}

// Units returns contributed units, whose parts d may then read and publish.
//
// It reads no part that there is no cause to doubt. Their writers have checked them, and otherwise
// one process would read all that many have written.
func (j MultipartDraft) Units(ctx context.Context, d *Draft, keys []Key) ([]Unit, error) {
	c, units := j.cache, make([]Unit, len(keys))
	err := parallel.Requests(ctx, len(keys), func(ctx context.Context, i int) error { return j.load(ctx, keys[i], &units[i]) })
	parts := partsOf(units)
	if err != nil || len(parts) == 0 {
		return units, err
	}
	reported, err := d.claimWritten(ctx, parts)
	if err != nil {
		return nil, err
	}
	return units, parallel.Requests(ctx, len(parts), func(ctx context.Context, i int) error {
		p := parts[i]
		entry, err := c.store.Stat(ctx, partFile(p.SHA256))
		if _, doubted := reported[p.SHA256]; errors.Is(err, fs.ErrNotExist) {
			return j.errExpired("has lost a part")
		} else if err == nil && (doubted || entry.Size != p.Size) {
			err = c.checkPart(ctx, p, doubted)
		}
		if err == nil {
			d.markStored(p)
		}
		return err
	})
}

func (j MultipartDraft) load(ctx context.Context, key Key, u *Unit) error {
	if !isHash(string(key)) {
		return fault.Invalid.Errorf("%.80q is not a receipt; pass those that the uploads gave", key)
	}
	file := j.claimFile(string(key) + unitSuffix)
	data, err := j.cache.store.Load(ctx, file)
	if errors.Is(err, fs.ErrNotExist) {
		return j.errExpired("has no receipt " + string(key))
	} else if err == nil && (NewKey(data) != key || json.Unmarshal(data, u) != nil) {
		return fault.Damaged.Errorf("%s does not match its checksum; convert the source again", file)
	}
	return err
}

// End deletes the draft, and those of its parts that no dataset lists. What it fails to delete is
// left to the next collection.
func (j MultipartDraft) End(ctx context.Context) error {
	store := j.cache.store
	if err := store.RemoveNoSync(ctx, j.leaseFile()); err != nil {
		return err
	}
	claims, err := store.List(ctx, claimsDir)
	if err != nil {
		return err
	}
	var files, parts []string
	for _, e := range claims {
		if rest, ours := strings.CutPrefix(e.Name, j.claimFile("")); ours && isHash(rest) {
			files, parts = append(files, e.Name), append(parts, rest)
		} else if ours && isUnitFile(rest) {
			files = append(files, e.Name)
		}
	}
	if err := store.RemoveNoSync(ctx, files...); err != nil || len(parts) == 0 {
		return err
	}
	return j.cache.deleteUnlisted(ctx, parts)
}

// isUnitFile takes what follows the lease's id in the name of a claim.
func isUnitFile(rest string) bool {
	key, found := strings.CutSuffix(rest, unitSuffix)
	return found && isHash(key)
}
