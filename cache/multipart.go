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
	"github.com/flightsrv/flightsrv/internal/part"
	"github.com/flightsrv/flightsrv/internal/sys/parallel"
)

// unitSuffix ends the name of a multipart draft's unit. Such files are kept among the claims.
const unitSuffix = ".unit"

// MultipartDraft is a draft that many processes write, each through a Draft of its own.
//
// All its state is in files: a lease, the units, and a claim for each part. So any process can add
// to it, renew it or end it. If none renews it, a collection deletes it.
type MultipartDraft struct {
	ID    string // for [Cache.OpenMultipart], in any process
	cache *Cache
}

// BeginMultipart starts a multipart draft. The caller must Renew it every few seconds, and End it.
func (c *Cache) BeginMultipart(ctx context.Context) (MultipartDraft, error) {
	m := MultipartDraft{uuid.NewString(), c}
	if err := c.ensureFormatFile(ctx); err != nil {
		return m, err
	}
	return m, c.store.Touch(ctx, m.leaseFile())
}

// OpenMultipart returns the multipart draft with an id, unless it has ended.
func (c *Cache) OpenMultipart(ctx context.Context, id string) (MultipartDraft, error) {
	if !lease.IsID(id) {
		return MultipartDraft{}, fault.Invalid.Errorf("%.60q is not a draft's id; pass the one that the begin action gave", id)
	}
	m := MultipartDraft{id, c}
	return m, m.check(ctx)
}

// leaseFile has its own subject, so that End cannot delete another kind of lease.
func (m MultipartDraft) leaseFile() string {
	return lease.Users + m.ID + "." + hash([]byte("joint draft"))
}

func (m MultipartDraft) claimFile(rest string) string { return claimsDir + m.ID + "." + rest }

func (m MultipartDraft) check(ctx context.Context) error {
	open, err := m.cache.exists(ctx, m.leaseFile())
	if !open && err == nil {
		return m.errExpired("is not in this cache")
	}
	return err
}

func (m MultipartDraft) errExpired(what string) error {
	return fault.NotFound.Errorf("draft %s %s: it has ended, or was collected after %v without a renewal; convert the source again", m.ID, what, lease.Life)
}

// Renew protects the draft from collection for the life of a lease.
func (m MultipartDraft) Renew(ctx context.Context) error {
	return m.cache.store.Touch(ctx, m.leaseFile())
}

// AddUnit moves a unit and its finished parts over from d, and returns its key for Units.
// The key is the unit's hash, so a caller cannot alter the unit.
func (m MultipartDraft) AddUnit(ctx context.Context, d *Draft, u Unit) (Key, error) {
	if err := d.Store(ctx, u.Parts); err != nil {
		return "", err
	}
	data := encode(u)
	key := NewKey(data)
	files := []string{m.claimFile(string(key) + unitSuffix)}
	err := m.cache.store.Save(ctx, files[0], data)
	for _, part := range hashesOf(u.Parts) {
		if files = append(files, m.claimFile(part)); err == nil {
			err = m.cache.store.Touch(ctx, m.claimFile(part))
		}
	}
	if err == nil {
		err = d.handOver(ctx, u.Parts)
	}
	if err != nil {
		return "", err
	}
	// End drops the lease before it lists the claims, so either it sees these, or this sees it.
	if err := m.check(ctx); err != nil {
		if errors.Is(err, fault.NotFound) {
			_ = m.cache.store.RemoveNoSync(ctx, files...) // or else a collection does
		}
		return "", err
	}
	d.markListed(u.Parts)
	return key, nil
}

// handOver waits until the multipart draft's new claims can replace d's own. Until then, a running
// collector may not have seen them, so d must keep its lease.
func (d *Draft) handOver(ctx context.Context, parts []Part) error {
	d.mu.Lock()
	l, err := d.ensureLease()
	d.mu.Unlock()
	if err == nil {
		err = l.WaitForCollectors(ctx, &d.cache.leases.scopes, hashesOf(parts)...)
	}
	if err != nil {
		return err
	}
	return d.recheckParts(ctx, parts)
}

// Units returns added units, whose parts d may then read and publish. It reads only suspect parts,
// since their writers have checked them, and one process should not read what many have written.
func (m MultipartDraft) Units(ctx context.Context, d *Draft, keys []Key) ([]Unit, error) {
	units := make([]Unit, len(keys))
	err := parallel.Requests(ctx, len(keys), func(ctx context.Context, i int) error { return m.load(ctx, keys[i], &units[i]) })
	if err == nil {
		err = d.Share(ctx, partsOf(units))
	}
	if damage, ok := errors.AsType[*part.DamageError](err); ok && errors.Is(damage.Cause, errMissing) {
		return nil, m.errExpired("has lost a part")
	}
	return units, err
}

func (m MultipartDraft) load(ctx context.Context, key Key, u *Unit) error {
	if !isHash(string(key)) {
		return fault.Invalid.Errorf("%.80q is not a receipt; pass those that the uploads gave", key)
	}
	file := m.claimFile(string(key) + unitSuffix)
	data, err := m.cache.store.Load(ctx, file)
	if errors.Is(err, fs.ErrNotExist) {
		return m.errExpired("has no receipt " + string(key))
	} else if err == nil && (NewKey(data) != key || json.Unmarshal(data, u) != nil) {
		return fault.Damaged.Errorf("%s does not match its checksum; convert the source again", file)
	}
	return err
}

// End deletes the draft, and those of its parts that no dataset lists. What it fails to delete is
// left to the next collection.
func (m MultipartDraft) End(ctx context.Context) error {
	store := m.cache.store
	if err := store.RemoveNoSync(ctx, m.leaseFile()); err != nil {
		return err
	}
	claims, err := store.List(ctx, claimsDir)
	if err != nil {
		return err
	}
	var files, parts []string
	for _, e := range claims {
		if rest, ours := strings.CutPrefix(e.Name, m.claimFile("")); ours && isHash(rest) {
			files, parts = append(files, e.Name), append(parts, rest)
		} else if ours && isUnitFile(rest) {
			files = append(files, e.Name)
		}
	}
	if err := store.RemoveNoSync(ctx, files...); err != nil || len(parts) == 0 {
		return err
	}
	return m.cache.deleteUnlisted(ctx, parts)
}

// isUnitFile takes the part of a claim's name that follows the lease's id.
func isUnitFile(rest string) bool {
	key, found := strings.CutSuffix(rest, unitSuffix)
	return found && isHash(key)
}
