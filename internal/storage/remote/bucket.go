package remote

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"

	"github.com/flightsrv/flightsrv/internal/fault"
	"github.com/flightsrv/flightsrv/internal/outage"
	"github.com/flightsrv/flightsrv/internal/storage"
)

// Bucket is the objects of a bucket whose keys start with Folder.
type Bucket struct {
	Scheme, Name, Folder string
	// Address is the bucket's URL for other programs, if that is not Scheme://Name.
	Address     string
	Credentials *Credentials
	Monitor     *Monitor // shared by the buckets of an endpoint
	// Connect returns the bucket's service. It is cheap, and is asked to sign only once credentials were found.
	Connect func(signed bool) (Service, error)
	// IfRefused says what to check if the store refuses the credentials.
	IfRefused string
}

var (
	_ storage.Store        = (*Bucket)(nil)
	_ storage.Remote       = (*Bucket)(nil)
	_ storage.AccessFinder = (*Bucket)(nil)
)

// location returns a file's URL as users write it, without percent-encoding.
func (b *Bucket) location(name string) string {
	return strings.TrimSuffix(b.Scheme+"://"+b.Name+"/"+b.Folder+name, "/")
}

// URL implements [storage.Store].
func (b *Bucket) URL(name string) string {
	return cmp.Or(b.Address, b.Scheme+"://"+b.Name) + (&url.URL{Path: "/" + b.Folder + name}).EscapedPath()
}

// Sync does nothing, since a bucket makes every write durable before it shows.
func (*Bucket) Sync(context.Context, string) error { return nil }

// LockForProcess does nothing, since a bucket has no locks.
func (*Bucket) LockForProcess(string) func() { return func() {} }

// ProcessState is always unknown.
func (*Bucket) ProcessState(string) storage.ProcessState { return storage.Unknown }

// FindAccess implements [storage.AccessFinder].
func (b *Bucket) FindAccess(ctx context.Context, name string) (access storage.Access, _ error) {
	watched := *b
	watched.Connect = func(signed bool) (Service, error) {
		access.Unsigned = !signed // the last attempt is the one that succeeds
		return b.Connect(signed)
	}
	err := watched.do(ctx, name, true, func(s Service, key string) error {
		_, err := s.Head(ctx, key)
		if regional, ok := s.(Regional); ok {
			access.Region = regional.Region()
		}
		if err == nil && b.Credentials.search(nil).isSlow() { // the library also lists, for which it may need the credentials
			return checkPublic(ctx, s, key)
		}
		return err
	})
	return access, err
}

// do runs a request about the file name. In an outage, it waits if the context says so.
func (b *Bucket) do(ctx context.Context, name string, isRead bool, request func(s Service, key string) error) error {
	health := b.Monitor.of(b)
	return outage.Retry(ctx, func() error {
		if err := health.admit(ctx); err != nil {
			return cmp.Or(ctx.Err(), err)
		}
		err := b.send(ctx, b.Folder+name, isRead, request)
		if err == nil {
			return health.note(ctx, nil, nil)
		} else if ctx.Err() != nil {
			return ctx.Err()
		}
		return health.note(ctx, err, b.explain(b.location(name), err))
	})
}

func (b *Bucket) send(ctx context.Context, key string, isRead bool, request func(s Service, key string) error) error {
	return b.Credentials.do(ctx, isRead, func(signed bool) error {
		service, err := b.Connect(signed)
		if err != nil {
			return err
		}
		err = request(service, key)
		if isRead && !signed && Status(err) == http.StatusNotFound {
			return cmp.Or(checkPublic(ctx, service, key), err)
		}
		return err
	})
}

// checkPublic fails unless anyone may list a key. A store may answer 404 to every unsigned request about a private
// bucket, and what is hidden must not pass for missing.
func checkPublic(ctx context.Context, unsigned Service, key string) error {
	_, err := unsigned.List(ctx, Query{Prefix: key, Limit: 1})
	if Status(err) == http.StatusNotFound {
		return Failure{Status: http.StatusForbidden, Cause: "the bucket is not public"}
	}
	return err
}

// explain gives a service's error a kind and a remedy.
func (b *Bucket) explain(at string, err error) error {
	if _, hasKind := errors.AsType[fault.Kind](err); hasKind {
		return fmt.Errorf("%s: %w", at, err)
	} else if service, ok := errors.AsType[CredentialsOutage](err); ok {
		return fault.Outage.Errorf("%s: %w; check that it is running, and that this machine can reach it", at, service)
	} else if unsent, ok := errors.AsType[*url.Error](err); ok {
		return Outage(at, unsent.Err.Error()) // the URL may hold a signature
	}
	switch status := Status(err); {
	case errors.Is(err, ErrNoBucket):
		return fault.NotFound.Errorf("the bucket %q does not exist; create it, or check its name and the endpoint", b.Name)
	case errors.Is(err, ErrArchived):
		return fault.Denied.Errorf("%s is archived; restore it, and keep the bucket's lifecycle rules off it", at)
	case errors.Is(err, ErrNotListing):
		return fault.Outage.Errorf("%s: %w; check the endpoint, and any proxy before it", at, err)
	case isRefusal(err):
		return fault.Denied.Errorf("%s: the store refuses (%w); check the %s credentials and %s", at, err, b.Credentials.Cloud, b.IfRefused)
	case status == http.StatusNotFound:
		return Missing(at)
	case status == http.StatusRequestedRangeNotSatisfiable:
		return fmt.Errorf("%s: %w", at, storage.ErrWrongSize)
	case status == http.StatusPreconditionFailed, status == http.StatusNotImplemented: // the caller acts on these
		return fmt.Errorf("%s: %w", at, err)
	case status == http.StatusInsufficientStorage:
		return fault.DiskFull.Errorf("%s: %w", at, err)
	}
	return Outage(at, err.Error())
}
