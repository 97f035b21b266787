package azure

import (
	"bytes"
	"cmp"
	"context"
	"crypto/md5"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/streaming"
	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob/blob"
	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob/bloberror"
	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob/blockblob"
	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob/container"

	"github.com/flightsrv/flightsrv/internal/fault"
	"github.com/flightsrv/flightsrv/internal/storage"
	"github.com/flightsrv/flightsrv/internal/storage/remote"
)

// service is a remote.Service.
type service struct{ container *container.Client }

// send runs a request about one blob.
func send[Out any](ctx context.Context, s service, key string, request func(*blockblob.Client) (Out, error)) (out Out, _ error) {
	if strings.Contains(key, `\`) { // "..\" could lead out of a source root
		return out, fault.Invalid.Errorf("Azure takes a backslash for a slash; write a slash")
	}
	err := remote.Send(ctx, classify, func() (err error) {
		out, err = request(s.container.NewBlockBlobClient(key))
		return err
	})
	return out, err
}

func (s service) Head(ctx context.Context, key string) (storage.Entry, error) {
	out, err := send(ctx, s, key, func(b *blockblob.Client) (blob.GetPropertiesResponse, error) { return b.GetProperties(ctx, nil) })
	switch {
	case err != nil:
		return storage.Entry{}, err
	case isFolder(out.Metadata):
		return storage.Entry{}, remote.Failure{Status: http.StatusNotFound}
	case out.ContentLength == nil:
		return storage.Entry{}, errors.New("its answer gives no size")
	}
	return storage.Entry{Size: *out.ContentLength, Modified: value(out.LastModified), Version: versionOf(out.ETag), SHA256: lookUp(out.Metadata, remote.HashKey)}, nil
}

func (s service) Get(ctx context.Context, key, byteRange, version string) (remote.Response, error) {
	var options blob.DownloadStreamOptions
	var first, last int64
	if _, err := fmt.Sscanf(byteRange, "bytes=%d-%d", &first, &last); err == nil {
		options.Range = blob.HTTPRange{Offset: first, Count: last - first + 1}
	}
	if version != "" {
		options.AccessConditions = conditions(blob.ModifiedAccessConditions{IfMatch: new(azcore.ETag(`"` + version + `"`))})
	}
	out, err := send(ctx, s, key, func(b *blockblob.Client) (blob.DownloadStreamResponse, error) { return b.DownloadStream(ctx, &options) })
	if err != nil {
		return remote.Response{}, err
	}
	return remote.Response{Body: out.Body, Version: versionOf(out.ETag), ContentRange: value(out.ContentRange), Length: *cmp.Or(out.ContentLength, new(int64(-1)))}, nil
}

func (s service) List(ctx context.Context, q remote.Query) (page remote.Page, _ error) {
	var listed container.BlobHierarchyListSegment
	err := remote.Send(ctx, classify, func() error {
		options := container.ListBlobsFlatOptions{Prefix: remote.Optional(q.Prefix), Marker: remote.Optional(q.Token), MaxResults: remote.Optional(q.Limit),
			Include: container.ListBlobsInclude{Metadata: true}}
		if q.Shallow {
			out, err := s.container.NewListBlobsHierarchyPager("/", new(container.ListBlobsHierarchyOptions(options))).NextPage(ctx)
			listed, page.Next = value(out.Segment), value(out.NextMarker)
			return cmp.Or(err, checkListing(out.ContainerName))
		}
		out, err := s.container.NewListBlobsFlatPager(&options).NextPage(ctx)
		listed.BlobItems, page.Next = value(out.Segment).BlobItems, value(out.NextMarker)
		return cmp.Or(err, checkListing(out.ContainerName))
	})
	for _, folder := range listed.BlobPrefixes {
		page.Folders = append(page.Folders, value(folder.Name))
	}
	for _, item := range listed.BlobItems {
		if p := value(item.Properties); !isFolder(item.Metadata) {
			page.Files = append(page.Files, storage.Entry{Name: value(item.Name), Size: value(p.ContentLength), Modified: value(p.LastModified), Version: versionOf(p.ETag)})
		}
	}
	return page, err
}

// checkListing is needed because the SDK parses an empty body, or a proxy's page, as an empty list.
func checkListing(containerName *string) error {
	if containerName == nil {
		return remote.ErrNotListing
	}
	return nil
}

func (s service) Put(ctx context.Context, key string, data []byte, ifAbsent bool) error {
	var options blockblob.UploadOptions
	if ifAbsent {
		options.AccessConditions = conditions(blob.ModifiedAccessConditions{IfNoneMatch: new(azcore.ETagAny)})
	}
	return s.put(ctx, key, io.NewSectionReader(bytes.NewReader(data), 0, int64(len(data))), options)
}

func (s service) Upload(ctx context.Context, key string, body *io.SectionReader, sha256 string) error {
	return s.put(ctx, key, body, blockblob.UploadOptions{Metadata: map[string]*string{remote.HashKey: &sha256}})
}

// put streams a blob in one request, which needs no buffer. The store checks it against its MD5. Blocks would
// not do: when two processes upload the same part, the first to commit discards the blocks of the other.
func (s service) put(ctx context.Context, key string, body *io.SectionReader, options blockblob.UploadOptions) error {
	sum := md5.New()
	if _, err := io.Copy(sum, io.NewSectionReader(body, 0, body.Size())); err != nil {
		return err
	}
	options.TransactionalValidation = blob.TransferValidationTypeMD5(sum.Sum(nil))
	_, err := send(ctx, s, key, func(b *blockblob.Client) (blockblob.UploadResponse, error) {
		return b.Upload(ctx, streaming.NopCloser(io.NewSectionReader(body, 0, body.Size())), &options)
	})
	return err
}

// AbortUploads does nothing, since a single request leaves nothing behind.
func (service) AbortUploads(context.Context, string) error { return nil }

func (s service) Delete(ctx context.Context, key string) error {
	_, err := send(ctx, s, key, func(b *blockblob.Client) (blob.DeleteResponse, error) { return b.Delete(ctx, nil) })
	return err
}

// classify turns an SDK error into that of a remote.Service.
func classify(err error) error {
	answer, ok := errors.AsType[*azcore.ResponseError](err)
	if !ok {
		return err
	}
	failure := remote.Failure{Status: answer.StatusCode, Cause: cmp.Or(answer.ErrorCode, http.StatusText(answer.StatusCode)), Foreign: answer.ErrorCode == ""}
	switch bloberror.Code(answer.ErrorCode) {
	case bloberror.ContainerNotFound, bloberror.ContainerBeingDeleted, bloberror.InvalidResourceName:
		return remote.ErrNoBucket
	case bloberror.BlobArchived, bloberror.BlobBeingRehydrated:
		return remote.ErrArchived
	case bloberror.BlobAlreadyExists: // 409, where other conditions give 412
		failure.Status = http.StatusPreconditionFailed
	case bloberror.ResourceNotFound, "PublicAccessNotPermitted", // 404 and 409, for an unsigned request to a private container
		bloberror.BlobImmutableDueToPolicy, bloberror.SnapshotsPresent, bloberror.LeaseIDMissing:
		failure.Status = http.StatusForbidden
	case bloberror.MD5Mismatch: // damaged on the way, so it is sent again
		failure.Status = http.StatusBadGateway
	}
	return failure
}

func conditions(c blob.ModifiedAccessConditions) *blob.AccessConditions {
	return &blob.AccessConditions{ModifiedAccessConditions: &c}
}

// isFolder recognises the empty blob that stands for a folder in a hierarchical namespace, or that Hadoop writes for one.
func isFolder(metadata map[string]*string) bool {
	return strings.EqualFold(lookUp(metadata, "hdi_isfolder"), "true")
}

// lookUp ignores case, since a key from a header has a capital and one from a listing has none.
func lookUp(metadata map[string]*string, key string) string {
	for k, v := range metadata {
		if strings.EqualFold(k, key) {
			return value(v)
		}
	}
	return ""
}

// versionOf drops the quotes that an ETag has in a header, and lacks in a listing.
func versionOf(etag *azcore.ETag) string { return strings.Trim(string(value(etag)), `"`) }

func value[T any](p *T) T { return *cmp.Or(p, new(T)) }
