package cache

import (
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/flightsrv/flightsrv/cache/internal/lease"
	"github.com/flightsrv/flightsrv/internal/storage"
	"github.com/flightsrv/flightsrv/internal/storage/local"
)

// scopeLife is how long a scope stays that no lease names. Its collector may be waiting for its turn.
const scopeLife = time.Hour

// listUsers records what live processes hold, and what dead ones have left. A process counts as live for
// patience after its last renewal, if that is longer than its lease. That does not go for a reader.
func (c *Cache) listUsers(ctx context.Context, inv *inventory, patience time.Duration) error {
	staged, stagedErr := c.store.List(ctx, local.StagingDir)
	claims, claimsErr := c.store.List(ctx, claimsDir)
	began := func(context.Context) (time.Time, error) { return inv.now, nil }
	users, usersErr := lease.List(ctx, c.store, lease.Users, began)
	collectors, err := lease.List(ctx, c.store, lease.Collectors, began)
	if err := errors.Join(stagedErr, claimsErr, usersErr, err); err != nil {
		return err
	}

	live := make(map[string]bool)
	for _, u := range users {
		subject, served := strings.CutSuffix(strings.TrimSuffix(u.Subject, lease.ReaderSuffix), servedSuffix)
		switch {
		case subject != "" && !isHash(subject):
		case u.Live, patience > 0 && inv.now.Sub(u.Modified) < patience && !strings.HasSuffix(u.Subject, lease.ReaderSuffix):
			live[u.ID], inv.leased[subject] = true, true
		case strings.HasSuffix(u.Subject, lease.ReaderSuffix):
			inv.leftovers, inv.lapsedHolds = append(inv.leftovers, u.Entry), append(inv.lapsedHolds, ID(subject))
		case served:
			inv.deadStreams = append(inv.deadStreams, u)
		default:
			inv.leftovers = append(inv.leftovers, u.Entry)
		}
	}
	for _, other := range collectors {
		inv.scopes[other.Subject] = inv.scopes[other.Subject] || other.Live
		if !other.Live && (other.Subject == "" || lease.IsID(other.Subject)) {
			inv.leftovers = append(inv.leftovers, other.Entry)
		}
	}
	for _, e := range claims {
		if err := c.listClaim(ctx, inv, e, live); err != nil {
			return err
		}
	}
	for _, e := range staged {
		id, rest, ok := lease.Parse(e.Name)
		// The temporary file of a Save has no lease, and normally exists only for a moment.
		stale := "."+rest == local.TempSuffix && inv.now.Sub(e.Modified) > lease.Life
		if ok && (stale || (strings.HasSuffix(rest, stagedSuffix) && !live[id])) {
			inv.leftovers = append(inv.leftovers, e)
		}
	}
	return nil
}

// reviveHolds counts the holds that have run out as live.
func (inv *inventory) reviveHolds() {
	inv.leftovers = slices.DeleteFunc(inv.leftovers, func(e storage.Entry) bool { return strings.HasSuffix(e.Name, lease.ReaderSuffix) })
	for _, id := range inv.lapsedHolds {
		if d := inv.datasets[id]; d != nil {
			d.inUse = true
		}
	}
}

func (c *Cache) listClaim(ctx context.Context, inv *inventory, e storage.Entry, live map[string]bool) error {
	id, rest, ok := lease.Parse(e.Name)
	parts := []string{rest}
	switch {
	case ok && strings.HasSuffix(rest, listSuffix):
		data, _, err := c.loadIfExists(ctx, e.Name) // if it is missing, its draft has ended
		if err != nil {
			return err
		}
		parts = slices.DeleteFunc(strings.Fields(string(data)), func(part string) bool { return !isHash(part) })
	case ok && isUnitFile(rest): // its parts have claims of their own
		parts = nil
	case !ok || !isHash(rest):
		return nil
	}
	if !live[id] {
		inv.leftovers, inv.abandoned = append(inv.leftovers, e), append(inv.abandoned, parts...)
		return nil
	}
	for _, part := range parts {
		inv.claimed[lease.RefOf(part)] = true
	}
	return nil
}

// listScopes adds the scopes of dead collectors to the leftovers.
func (c *Cache) listScopes(ctx context.Context, inv *inventory) error {
	scopes, err := c.listStems(ctx, lease.Scopes, "", lease.IsID)
	for id, e := range scopes {
		if live, named := inv.scopes[id]; !live && (named || inv.now.Sub(e.Modified) > scopeLife) {
			inv.leftovers = append(inv.leftovers, e)
		}
	}
	return err
}
