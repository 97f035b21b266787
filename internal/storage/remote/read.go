package remote

import (
	"context"
	"fmt"
	"io"
	"strings"

	"github.com/flightsrv/flightsrv/internal/fault"
	"github.com/flightsrv/flightsrv/internal/outage"
	"github.com/flightsrv/flightsrv/internal/storage"
)

// Object is a file that HTTP's GET reads.
type Object struct {
	// Location is the file's name in messages.
	Location string
	// Get sends one request, with a Range header unless byteRange is empty. Its errors are ready for users.
	Get func(byteRange string) (Response, error)
}

// Response is a successful answer to a GET.
type Response struct {
	Body         io.ReadCloser
	Version      string // comparable to [storage.Entry.Version]; empty if the answer has none
	ContentRange string
	Length       int64 // -1 if the answer has none
	Transcoded   bool  // see [storage.Transcoded]
}

// Load returns the whole object. It starts again if the transfer breaks off.
func (o Object) Load(ctx context.Context) ([]byte, error) {
	for attempt := 1; ; attempt++ {
		response, err := o.Get("")
		if err != nil {
			return nil, err
		}
		data, err := io.ReadAll(response.Body)
		_ = response.Body.Close()
		if err == nil {
			return data, nil
		} else if attempt == Attempts {
			return nil, o.brokenOff(ctx, err)
		}
	}
}

// Open is [storage.Reader.Open]. It streams the range with one request, which the first Read sends, and
// resumes a transfer that breaks off. The SDKs' readers accept an answer that ignores the range.
func (o Object) Open(ctx context.Context, file storage.Entry, offset, length int64) io.ReadCloser {
	return &rangeReader{Object: o, ctx: ctx, file: file, offset: offset, end: offset + length}
}

func (o Object) brokenOff(ctx context.Context, err error) error {
	if ctx.Err() != nil {
		return ctx.Err()
	}
	return outage.Temporary("the store of "+o.Location, Outage(o.Location, err.Error()))
}

type rangeReader struct {
	Object
	ctx         context.Context
	file        storage.Entry
	offset, end int64
	body        io.ReadCloser
	transcoded  bool
}

// IsTranscoded sends the request, unless a Read has.
func (r *rangeReader) IsTranscoded() (_ bool, err error) {
	if r.body == nil && r.offset < r.end {
		err = r.request()
	}
	return r.transcoded, err
}

func (r *rangeReader) Read(p []byte) (int, error) {
	if r.offset == r.end {
		return 0, io.EOF
	}
	for attempt := 1; ; attempt++ {
		if r.body == nil {
			if err := r.request(); err != nil {
				return 0, err
			}
		}
		n, err := r.body.Read(p[:min(int64(len(p)), r.end-r.offset)])
		r.offset += int64(n)
		if err != nil {
			_ = r.Close()
		}
		if n > 0 || err == nil {
			return n, nil
		} else if attempt == Attempts {
			return 0, r.brokenOff(r.ctx, err)
		}
	}
}

func (r *rangeReader) request() error {
	got, err := r.Get(fmt.Sprintf("bytes=%d-%d", r.offset, r.end-1))
	if err != nil {
		return err
	}
	switch file := r.file; {
	case file.Version != "" && got.Version != "" && bareTag(got.Version) != bareTag(file.Version):
		err = storage.ErrChanged
	case got.ContentRange == fmt.Sprintf("bytes %d-%d/%d", r.offset, r.end-1, file.Size):
	case got.ContentRange == "" && r.offset == 0 && got.Length == file.Size: // the whole object
	case got.ContentRange == "" && got.Length != 0: // an empty object has no ranges
		err = fault.Invalid.Errorf("%s: the store does not serve ranges of bytes; check the endpoint, and any proxy before it", r.Location)
	default:
		err = fmt.Errorf("%s: %w", r.Location, storage.ErrWrongSize)
	}
	r.body, r.transcoded = got.Body, got.Transcoded
	if err != nil {
		_ = r.Close()
	}
	return err
}

// bareTag strips the quotes and the weak prefix, on which listings, headers and proxies disagree.
func bareTag(etag string) string { return strings.Trim(strings.TrimPrefix(etag, "W/"), `"`) }

func (r *rangeReader) Close() (err error) {
	if r.body != nil {
		err, r.body = r.body.Close(), nil
	}
	return err
}
