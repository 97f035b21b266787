package cache

import (
	"context"
	"errors"
	"io/fs"
	"strconv"
	"strings"

	"github.com/flightsrv/flightsrv/internal/storage"
	"github.com/flightsrv/flightsrv/internal/sys/parallel"
)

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
	return l.WaitForCollectors(ctx)
}

var errCollected = errors.New("the conversion stood still for so long that a collection deleted its parts; warm the source again")

// recheckParts claims the parts again and checks that they exist, if the draft's lease has ever lapsed.
func (d *Draft) recheckParts(ctx context.Context, parts []Part) error {
	d.mu.Lock()
	l, err := d.ensureLease()
	if err != nil || l.NeverLapsed() {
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

// claimWritten claims parts that others have written, and returns all that are reported as damaged.
func (d *Draft) claimWritten(ctx context.Context, parts []Part) (reported map[string]storage.Entry, _ error) {
	if err := d.claim(ctx, parts); err != nil {
		return nil, err
	}
	return d.cache.listHashes(ctx, damagedDir, "")
}
