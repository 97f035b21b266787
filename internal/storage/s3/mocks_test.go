package s3_test

import (
	"crypto/md5"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/flightsrv/flightsrv/internal/fault"
	"github.com/flightsrv/flightsrv/internal/must"
	"github.com/flightsrv/flightsrv/internal/storage"
	"github.com/flightsrv/flightsrv/internal/storage/buckettest"
	"github.com/flightsrv/flightsrv/internal/storage/remote"
)

// These tests mock what Amazon and other stores do, and MinIO does not.

func listing(w http.ResponseWriter, next string, keys ...string) {
	fmt.Fprintf(w, "<ListBucketResult><EncodingType>url</EncodingType><IsTruncated>%t</IsTruncated><NextContinuationToken>%s</NextContinuationToken>", next != "", next)
	for _, key := range keys {
		fmt.Fprintf(w, "<Contents><Key>%s</Key></Contents>", key)
	}
	fmt.Fprint(w, "</ListBucketResult>")
}

func TestAListingGoesOnThroughEmptyPages(t *testing.T) {
	c := open(buckettest.Mock(t, func(w http.ResponseWriter, r *http.Request) {
		switch r.URL.Query().Get("continuation-token") {
		case "":
			listing(w, "2", "a+b%2Bc%2525")
		case "2":
			listing(w, "3")
		default:
			listing(w, "", "%C3%BC%01")
		}
	}))
	if got := must.Get(c.ListPrefix(t.Context(), "")); len(got) != 2 || got[0].Name != "a b+c%25" || got[1].Name != "ü\x01" {
		t.Errorf("got %+v", got)
	}
}

func TestAnUploadIsCompleteOnlyIfTheStoreSaysSo(t *testing.T) {
	const done = "<CompleteMultipartUploadResult><ETag>e-2</ETag></CompleteMultipartUploadResult>"
	large := make([]byte, 16<<20+1)
	for _, c := range []struct {
		answers []string // each with the status 200
		stored  bool
		want    error
	}{
		{[]string{"  <Error><Code>InternalError</Code></Error>", done}, false, nil},
		{[]string{"   "}, true, nil},
		{[]string{"   ", done}, false, nil},
		{slices.Repeat([]string{"   "}, remote.Attempts), false, fault.Outage},
	} {
		var completions atomic.Int64
		client := open(buckettest.Mock(t, func(w http.ResponseWriter, r *http.Request) {
			sum := md5.Sum(must.Get(io.ReadAll(r.Body)))
			if r.Method == http.MethodPut && r.Header.Get("Content-Md5") != base64.StdEncoding.EncodeToString(sum[:]) {
				t.Errorf("%s lacks its checksum", r.URL)
			}
			switch {
			case r.URL.Query().Has("uploads"):
				fmt.Fprint(w, "<InitiateMultipartUploadResult><UploadId>u</UploadId></InitiateMultipartUploadResult>")
			case r.Method == http.MethodPost:
				fmt.Fprint(w, c.answers[completions.Add(1)-1])
			case r.Method == http.MethodHead && c.stored:
				w.Header().Set("Content-Length", fmt.Sprint(len(large)))
				w.Header().Set("X-Amz-Meta-Sha256", "hash")
			case r.Method == http.MethodHead:
				w.WriteHeader(http.StatusNotFound)
			}
			for name := range r.Header {
				if strings.Contains(name, "Checksum") || name == "X-Amz-Trailer" || name == "X-Amz-Mp-Object-Size" {
					t.Errorf("many stores refuse %s", name)
				}
			}
		}))
		err := client.Upload(t.Context(), stage(t, large), "part", "hash")
		if !errors.Is(err, c.want) || int(completions.Load()) != len(c.answers) {
			t.Errorf("%+v: %v, after %d completions", c, err, completions.Load())
		}
	}
}

func TestCreatingWhereTheFirstTryIsRefused(t *testing.T) {
	for code, status := range map[string]int{
		"PreconditionFailed":         412, // by an object that is deleted at once
		"NotImplemented":             400,
		"ConditionalRequestConflict": 409,
		"OperationAborted":           409,
		"ServiceUnavailable":         429,
	} {
		var puts atomic.Int64
		c := open(buckettest.Mock(t, func(w http.ResponseWriter, r *http.Request) {
			switch {
			case r.Method == http.MethodPut && puts.Add(1) == 1:
				refuse(w, r, status, code)
			case puts.Load() < 2:
				refuse(w, r, 404, "NoSuchKey")
			case r.Method == http.MethodGet:
				fmt.Fprint(w, "ours")
			}
		}))
		if err := c.Create(t.Context(), "key", []byte("ours")); err != nil || puts.Load() != 2 {
			t.Errorf("%s: %v, after %d writes", code, err, puts.Load())
		}
	}
}

func TestARefusalThatHidesAMissingObject(t *testing.T) {
	c := open(buckettest.Mock(t, func(w http.ResponseWriter, r *http.Request) {
		switch prefix := r.URL.Query().Get("prefix"); prefix {
		case "missing":
			listing(w, "")
		case "folder":
			listing(w, "2", "folder/a")
		case "secret":
			listing(w, "", "secret")
		case "unsure":
			listing(w, "2")
		default:
			refuse(w, r, 403, "AccessDenied")
		}
	}))
	for key, want := range map[string]error{
		"missing": fs.ErrNotExist, "folder": fs.ErrNotExist, "secret": fault.Denied, "unsure": fault.Denied, "unlisted": fault.Denied,
	} {
		_, statErr := c.Stat(t.Context(), key)
		_, loadErr := c.Load(t.Context(), key)
		_, readErr := io.ReadAll(must.Get(c.Open(t.Context(), storage.Entry{Name: key, Size: 1}, 0, 1)))
		if !errors.Is(statErr, want) || !errors.Is(loadErr, want) || !errors.Is(readErr, want) {
			t.Errorf("%s gave %v, %v and %v", key, statErr, loadErr, readErr)
		}
	}
}

func TestReadsThatMustFail(t *testing.T) {
	for name, c := range map[string]struct {
		answer http.HandlerFunc
		want   error
		says   string
	}{
		"emptied":                           {func(w http.ResponseWriter, r *http.Request) { refuse(w, r, 416, "InvalidRange") }, storage.ErrWrongSize, ""},
		"emptied, where that has no ranges": {func(http.ResponseWriter, *http.Request) {}, storage.ErrWrongSize, ""},
		"replaced half-way, where If-Match is ignored": {func(w http.ResponseWriter, r *http.Request) {
			if r.Header.Get("Range") == "bytes=0-5" {
				w.Header().Set("ETag", `W/"old"`)
				w.Header().Set("Content-Length", "6")
				fmt.Fprint(w, "old")
			} else {
				w.Header().Set("ETag", `"new"`)
				w.Header().Set("Content-Range", "bytes 3-5/6")
				fmt.Fprint(w, "new")
			}
		}, storage.ErrChanged, ""},
	} {
		o := storage.Entry{Name: "source", Size: 6, Version: "old"}
		got, err := io.ReadAll(must.Get(open(buckettest.Mock(t, c.answer)).Open(t.Context(), o, 0, o.Size)))
		if !errors.Is(err, c.want) || !strings.Contains(err.Error(), c.says) || errors.Is(err, storage.ErrChanged) != (string(got) == "old") {
			t.Errorf("%s: got %q, %v", name, got, err)
		}
	}
}

func TestAnObjectOfNoKnownSizeIsNotTakenForEmpty(t *testing.T) {
	c := open(buckettest.Mock(t, func(w http.ResponseWriter, _ *http.Request) { w.Header().Set("X-Goog-Stored-Content-Encoding", "gzip") }))
	if _, err := c.Stat(t.Context(), "a.csv"); err == nil || !strings.Contains(err.Error(), "use gs://") {
		t.Errorf("got %v", err)
	}
}
