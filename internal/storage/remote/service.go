package remote

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"net"

	"github.com/flightsrv/flightsrv/internal/storage"
)

// HashKey names an object's SHA-256 in its metadata. The clouds protect an object's bytes, and a rewrite
// replaces its metadata, so the hash stays true.
const HashKey = "sha256"

// CacheControl is set on the objects that are written to Google, by either of its interfaces. If the bucket is
// public, its front end would otherwise show an old name, or a deleted part, for an hour.
const CacheControl = "no-store"

// Service is the requests that one cloud takes about one bucket, with their retries. An entry's name is
// the whole key. A request that is turned down fails with a [Failure], [ErrNoBucket] or [ErrArchived].
type Service interface {
	Head(ctx context.Context, key string) (storage.Entry, error)
	// Get is [Object.Get]. It fails with the status 412 if version is not empty, and the object has another.
	Get(ctx context.Context, key, byteRange, version string) (Response, error)
	List(ctx context.Context, q Query) (Page, error)
	// Put writes a small object. With ifAbsent, it fails with the status 412 if there is one.
	Put(ctx context.Context, key string, data []byte, ifAbsent bool) error
	// Upload writes an object of any size, and puts the hash in its metadata.
	Upload(ctx context.Context, key string, body *io.SectionReader, sha256 string) error
	AbortUploads(ctx context.Context, key string) error
	Delete(ctx context.Context, key string) error
}

// Toucher is a Service that has a better way to renew an empty object than Put.
type Toucher interface {
	Touch(ctx context.Context, key string) error
}

// Regional is a Service whose requests must name the bucket's region.
type Regional interface {
	// Region returns the one that the latest request found.
	Region() string
}

// Query asks for one page of a listing.
type Query struct {
	Prefix  string
	Shallow bool   // keys with a further slash are summed up as folders
	Token   string // the Next of the page before
	Limit   int32  // 0 for the store's own
}

// Page is a piece of a listing. It may be empty though more follow.
type Page struct {
	Files   []storage.Entry
	Folders []string // whole prefixes
	Next    string   // empty on the last page
}

// Errors of a [Service].
var (
	ErrNoBucket   = errors.New("the bucket does not exist")
	ErrArchived   = errors.New("the object is archived")
	ErrNotListing = errors.New("the store's answer is not a listing")
)

// Failure is a store's negative answer, without the SDK's request ids and URLs.
type Failure struct {
	Status int // the HTTP status that S3 would give
	Cause  string
	// Foreign is set if the answer lacks the marks of the cloud's own, so that it may be a proxy's.
	Foreign bool
	// AfterOutage is set if an earlier attempt at the request failed, so that the store may be starting.
	AfterOutage bool
}

func (f Failure) Error() string { return f.Cause }

// Status returns the status of a [Failure], and 0 for any other error.
func Status(err error) int {
	failure, _ := errors.AsType[Failure](err)
	return failure.Status
}

func isForeign(err error) bool {
	failure, _ := errors.AsType[Failure](err)
	return failure.Foreign
}

// isTransientError reports whether a request may succeed if it is sent again.
func isTransientError(err error) bool {
	_, isNetwork := errors.AsType[net.Error](err)
	_, isLocal := errors.AsType[*fs.PathError](err) // its errno is a net.Error too
	_, lacksCredentials := errors.AsType[CredentialsOutage](err)
	return (isNetwork && !isLocal) || lacksCredentials || errors.Is(err, io.ErrUnexpectedEOF) || IsTransient(Status(err))
}

// Send runs a request until it succeeds, or fails for good. Its errors pass through classify.
func Send(ctx context.Context, classify func(error) error, request func() error) error {
	mayPass := func(err error) bool {
		_, hasOwnRetries := errors.AsType[CredentialsOutage](err)
		return !hasOwnRetries && isTransientError(err)
	}
	attempts := 0
	err := Retry(ctx, mayPass, func() error {
		attempts++
		if err := request(); err != nil {
			return classify(err)
		}
		return nil
	})
	if attempts > 1 {
		return MarkAfterOutage(err)
	}
	return err
}

// MarkAfterOutage sets AfterOutage, if the error is a [Failure].
func MarkAfterOutage(err error) error {
	if failure, ok := errors.AsType[Failure](err); ok {
		failure.AfterOutage = true
		return failure
	}
	return err
}

// Optional returns nil for the zero value, as the SDKs want for a field that is not to be sent.
func Optional[T comparable](value T) *T {
	var zero T
	if value == zero {
		return nil
	}
	return &value
}
