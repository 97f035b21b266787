package gcs

import (
	"bytes"
	"cmp"
	"context"
	"crypto/rand"
	"encoding/base64"
	"errors"
	"hash/crc32"
	"io"
	"net/http"
	"strconv"
	"strings"
	"time"

	"google.golang.org/api/googleapi"
	api "google.golang.org/api/storage/v1"

	"github.com/flightsrv/flightsrv/internal/fault"
	"github.com/flightsrv/flightsrv/internal/storage"
	"github.com/flightsrv/flightsrv/internal/storage/remote"
)

// service is a remote.Service. An object's version is its generation, since its ETag also changes with its metadata.
type service struct {
	objects *api.ObjectsService
	bucket  string
}

// send runs a call of the SDK that can be repeated as it is.
func send[Out any](ctx context.Context, call func(...googleapi.CallOption) (Out, error), options ...googleapi.CallOption) (out Out, _ error) {
	err := remote.Send(ctx, classify, func() (err error) {
		out, err = call(options...)
		return err
	})
	return out, err
}

func entryOf(o *api.Object) storage.Entry {
	modified, _ := time.Parse(time.RFC3339, o.Updated)
	return storage.Entry{Name: o.Name, Size: int64(o.Size), Modified: modified, Version: strconv.FormatInt(o.Generation, 10)}
}

func (s service) Head(ctx context.Context, key string) (storage.Entry, error) {
	// Google may keep the answer about a public object for an hour. A URL that is new each time gets past that.
	o, err := send(ctx, s.objects.Get(s.bucket, key).Context(ctx).Do, googleapi.QuotaUser(rand.Text()))
	if err != nil {
		return storage.Entry{}, err
	} else if o == nil || o.Name == "" {
		return storage.Entry{}, remote.Failure{Status: http.StatusBadGateway, Cause: "its answer does not describe an object"}
	}
	entry := entryOf(o)
	entry.SHA256 = o.Metadata[remote.HashKey]
	return entry, nil
}

func (s service) Get(ctx context.Context, key, byteRange, version string) (remote.Response, error) {
	call := s.objects.Get(s.bucket, key).Context(ctx)
	if byteRange != "" {
		call.Header().Set("Range", byteRange)
	}
	if generation, err := strconv.ParseInt(version, 10, 64); err == nil {
		call.IfGenerationMatch(generation)
	}
	r, err := send(ctx, call.Download)
	if err != nil {
		return remote.Response{}, err
	}
	return remote.Response{Body: r.Body, Version: r.Header.Get("X-Goog-Generation"), ContentRange: r.Header.Get("Content-Range"),
		Length: r.ContentLength, Transcoded: r.Header.Get("X-Goog-Stored-Content-Encoding") == "gzip"}, nil
}

func (s service) List(ctx context.Context, q remote.Query) (remote.Page, error) {
	call := s.objects.List(s.bucket).Context(ctx).Prefix(q.Prefix).Fields("kind,nextPageToken,prefixes,items(name,size,updated,generation)")
	if q.Shallow {
		call.Delimiter("/")
	}
	if q.Token != "" {
		call.PageToken(q.Token)
	}
	out, err := send(ctx, call.MaxResults(int64(cmp.Or(q.Limit, 1000))).Do)
	if err != nil {
		return remote.Page{}, err
	} else if out == nil || out.Kind != "storage#objects" {
		return remote.Page{}, remote.ErrNotListing
	}
	page := remote.Page{Folders: out.Prefixes, Next: out.NextPageToken}
	for _, o := range out.Items {
		page.Files = append(page.Files, entryOf(o))
	}
	return page, nil
}

func (s service) Put(ctx context.Context, key string, data []byte, ifAbsent bool) error {
	return remote.Send(ctx, classify, func() error { return s.put(ctx, key, data, ifAbsent) })
}

// Touch accepts a write of a moment ago in place of its own. Google takes about one write a second to an
// object, so the many processes that renew one draft would otherwise fail.
func (s service) Touch(ctx context.Context, key string) error {
	return remote.Send(ctx, classify, func() error {
		err := s.put(ctx, key, nil, false)
		if err != nil && remote.Status(classify(err)) == http.StatusTooManyRequests && s.wasJustWritten(ctx, key) {
			return nil
		}
		return err
	})
}

func (s service) wasJustWritten(ctx context.Context, key string) bool {
	o, err := s.objects.Get(s.bucket, key).Context(ctx).Do()
	if err != nil || o == nil {
		return false
	}
	now, err := http.ParseTime(o.Header.Get("Date")) // the store's clock, rounded down to a second
	return err == nil && now.Sub(entryOf(o).Modified) < time.Second
}

func (s service) put(ctx context.Context, key string, data []byte, ifAbsent bool) error {
	return s.insert(ctx, &api.Object{Name: key}, io.NewSectionReader(bytes.NewReader(data), 0, int64(len(data))), ifAbsent)
}

func (s service) Upload(ctx context.Context, key string, body *io.SectionReader, sha256 string) error {
	o := &api.Object{Name: key, Metadata: map[string]string{remote.HashKey: sha256}}
	return remote.Send(ctx, classify, func() error { return s.insert(ctx, o, body, false) })
}

// insert streams an object in one request, which needs no buffer. The store checks it against its CRC.
func (s service) insert(ctx context.Context, o *api.Object, body *io.SectionReader, ifAbsent bool) error {
	sum := crc32.New(crc32.MakeTable(crc32.Castagnoli))
	if _, err := io.Copy(sum, io.NewSectionReader(body, 0, body.Size())); err != nil {
		return err
	}
	o.Crc32c, o.CacheControl = base64.StdEncoding.EncodeToString(sum.Sum(nil)), remote.CacheControl
	call := s.objects.Insert(s.bucket, o).Context(ctx).
		Media(io.NewSectionReader(body, 0, body.Size()), googleapi.ChunkSize(0), googleapi.ContentType("application/octet-stream"))
	if ifAbsent {
		call.IfGenerationMatch(0)
	}
	_, err := call.Do()
	return err
}

// AbortUploads does nothing, since a single request leaves nothing behind.
func (service) AbortUploads(context.Context, string) error { return nil }

func (s service) Delete(ctx context.Context, key string) error {
	return remote.Send(ctx, classify, func() error { return s.objects.Delete(s.bucket, key).Context(ctx).Do() })
}

// classify turns an SDK error into that of a remote.Service. Google has no codes for these cases, only messages.
func classify(err error) error {
	answer, ok := errors.AsType[*googleapi.Error](err)
	if !ok {
		return err
	}
	failure := remote.Failure{Status: answer.Code, Cause: cmp.Or(answer.Message, http.StatusText(answer.Code)), Foreign: answer.Message == "" && answer.Header.Get("X-Guploader-Uploadid") == ""}
	says := func(text string) bool { return strings.Contains(strings.ToLower(answer.Message+answer.Body), text) }
	switch {
	case answer.Code == http.StatusNotFound && says("specified bucket does not exist"):
		return remote.ErrNoBucket
	case answer.Code == http.StatusBadRequest && says("requester pays"):
		return fault.Denied.Errorf("the bucket bills its readers; sign in to Google, and set GOOGLE_CLOUD_QUOTA_PROJECT to the project that pays")
	case answer.Code == http.StatusBadRequest && says("match calculated crc32c"): // damaged on the way, so it is sent again
		failure.Status = http.StatusBadGateway
	}
	return failure
}
