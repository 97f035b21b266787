package cache

import (
	"context"
	"errors"
	"io/fs"
	"slices"
	"strings"
	"time"

	"github.com/flightsrv/flightsrv/cache/internal/lease"
	"github.com/flightsrv/flightsrv/internal/storage"
	"github.com/flightsrv/flightsrv/internal/storage/local"
)

// listUsers records what live processes hold, and what dead ones have left.
func (c *Cache) listUsers(ctx context.Context, s *inventory) error {
	staged, stagedErr := c.store.List(ctx, local.StagingDir)
	claims, claimsErr := c.store.List(ctx, claimsDir)
	began := func(context.Context) (time.Time, error) { return s.now, nil }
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
		case u.Live:
			live[u.ID], s.held[subject] = true, true
		case served:
			s.deadStreams = append(s.deadStreams, u)
		default:
			s.leftovers = append(s.leftovers, u.Entry)
		}
	}
	for _, other := range collectors {
		if !other.Live && other.Subject == "" {
			s.leftovers = append(s.leftovers, other.Entry)
		}
	}
	for _, e := range claims {
		if err := c.listClaim(ctx, s, e, live); err != nil {
			return err
		}
	}
	for _, e := range staged {
		id, rest, ok := lease.Parse(e.Name)
		// The temporary file of a Save has no lease, and normally exists only for a moment.
		stale := "."+rest == local.TempSuffix && s.now.Sub(e.Modified) > lease.Life
		if ok && (stale || (strings.HasSuffix(rest, stagedSuffix) && !live[id])) {
			s.leftovers = append(s.leftovers, e)
		}
	}
	return nil
}

func (c *Cache) listClaim(ctx context.Context, s *inventory, e storage.Entry, live map[string]bool) error {
	id, rest, ok := lease.Parse(e.Name)
	parts := []string{rest}
	switch {
	case ok && strings.HasSuffix(rest, listSuffix):
		data, err := c.store.Load(ctx, e.Name)
		if err != nil && !errors.Is(err, fs.ErrNotExist) { // if it is missing, its draft has ended
			return err
		}
		parts = slices.DeleteFunc(strings.Fields(string(data)), func(part string) bool { return !isHash(part) })
	case ok && isUnitFile(rest): // its parts have claims of their own
		parts = nil
	case !ok || !isHash(rest):
		return nil
	}
	if !live[id] {
		s.leftovers, s.abandoned = append(s.leftovers, e), append(s.abandoned, parts...)
		return nil
	}
	for _, part := range parts {
		s.held[part] = true
	}
	return nil
}
