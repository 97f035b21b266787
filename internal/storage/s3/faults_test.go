package s3_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/flightsrv/flightsrv/internal/fault"
	"github.com/flightsrv/flightsrv/internal/must"
	"github.com/flightsrv/flightsrv/internal/storage"
	"github.com/flightsrv/flightsrv/internal/storage/s3"
	"github.com/flightsrv/flightsrv/internal/storage/s3/s3test"
)

type bucket interface {
	storage.Store
	storage.Remote
}

func open(endpoint string) bucket {
	return must.Get(s3.Scheme(endpoint).Open(s3test.Bucket, "")).(bucket)
}

func stage(t *testing.T, data []byte) (path string) {
	path = filepath.Join(t.TempDir(), "staged")
	return must.Get(path, os.WriteFile(path, data, 0o666))
}

func refuse(w http.ResponseWriter, r *http.Request, status int, code string) {
	_, _ = io.Copy(io.Discard, r.Body)
	w.WriteHeader(status)
	fmt.Fprintf(w, "<Error><Code>%s</Code><Message>as a test</Message></Error>", code)
}

// cutOff passes a request on, and breaks the connection after a share of the answer.
func cutOff(w http.ResponseWriter, r *http.Request, server http.Handler, share float64) {
	answer := httptest.NewRecorder()
	server.ServeHTTP(answer, r)
	if share > 0 {
		maps.Copy(w.Header(), answer.Header())
		w.WriteHeader(answer.Code)
		_, _ = w.Write(answer.Body.Bytes()[:int(share*float64(answer.Body.Len()))])
		w.(http.Flusher).Flush()
	}
	panic(http.ErrAbortHandler)
}

func TestAnUnreliableStore(t *testing.T) {
	endpoint := s3test.Start(t)
	direct := open(endpoint)
	large := make([]byte, 17<<20)
	must.Get(rand.NewChaCha8([32]byte{}).Read(large))

	for name, trouble := range map[string]func(http.ResponseWriter, *http.Request, http.Handler){
		"throttled": func(w http.ResponseWriter, r *http.Request, _ http.Handler) { refuse(w, r, 503, "SlowDown") },
		"conflict": func(w http.ResponseWriter, r *http.Request, _ http.Handler) {
			refuse(w, r, 409, "ConditionalRequestConflict")
		},
		"unanswered": func(w http.ResponseWriter, r *http.Request, server http.Handler) { cutOff(w, r, server, 0) },
		"cut off":    func(w http.ResponseWriter, r *http.Request, server http.Handler) { cutOff(w, r, server, 0.5) },
	} {
		t.Run("each request is first "+name, func(t *testing.T) {
			var seen sync.Map
			c := open(s3test.Proxy(t, endpoint, func(w http.ResponseWriter, r *http.Request, server http.Handler) {
				_, again := seen.LoadOrStore(r.Method+r.URL.String(), true)
				if again || (name == "conflict" && r.Method != http.MethodPut) {
					server.ServeHTTP(w, r)
				} else {
					trouble(w, r, server)
				}
			}))
			must.Get(0, c.Create(t.Context(), name+"/small", []byte("text")))
			must.Get(0, c.Upload(t.Context(), stage(t, large), name+"/large", "hash"))
			listed := must.Get(c.ListPrefix(t.Context(), name+"/"))
			if len(listed) != 2 || !bytes.Equal(must.Get(io.ReadAll(must.Get(c.Open(t.Context(), listed[0], 3, 1<<20)))), large[3:][:1<<20]) {
				t.Errorf("the objects are %+v, or their bytes differ", listed)
			}
		})
	}

	t.Run("a store that refuses conditions", func(t *testing.T) {
		c := open(s3test.Proxy(t, endpoint, func(w http.ResponseWriter, r *http.Request, server http.Handler) {
			if r.Header.Get("If-None-Match") != "" {
				refuse(w, r, 501, "NotImplemented")
			} else {
				server.ServeHTTP(w, r)
			}
		}))
		must.Get(0, c.Create(t.Context(), "once", []byte("first")))
		if err := c.Create(t.Context(), "once", []byte("second")); !errors.Is(err, fs.ErrExist) || string(must.Get(c.Load(t.Context(), "once"))) != "first" {
			t.Errorf("got %v", err)
		}
	})

	t.Run("a store that ignores them", func(t *testing.T) {
		c := open(s3test.Proxy(t, endpoint, func(w http.ResponseWriter, r *http.Request, server http.Handler) {
			if server.ServeHTTP(w, r); r.Method == http.MethodPut { // a rival's write gets through as well
				must.Get(0, direct.Save(r.Context(), "raced", []byte("rival")))
			}
		}))
		if err := c.Create(t.Context(), "raced", []byte("ours")); !errors.Is(err, fs.ErrExist) {
			t.Errorf("got %v", err)
		}
	})

	t.Run("an upload that fails", func(t *testing.T) {
		var aborts, mayAbort atomic.Int64
		c := open(s3test.Proxy(t, endpoint, func(w http.ResponseWriter, r *http.Request, server http.Handler) {
			if r.URL.Query().Get("partNumber") == "2" || (r.Method == http.MethodDelete && mayAbort.Load() == 0) {
				refuse(w, r, 403, "AccessDenied")
				return
			} else if r.Method == http.MethodDelete {
				aborts.Add(1)
			}
			server.ServeHTTP(w, r)
		}))
		for want := range int64(2) { // the first is left behind, and the second clears up after itself
			mayAbort.Store(want)
			if err := c.Upload(t.Context(), stage(t, large), "never", ""); !errors.Is(err, fault.Denied) || aborts.Load() != want {
				t.Errorf("%v, and %d aborts", err, aborts.Load())
			}
		}
		must.Get(0, errors.Join(c.AbortUploads(t.Context(), "never"), c.AbortUploads(t.Context(), "never")))
		if _, err := c.Stat(t.Context(), "never"); !errors.Is(err, fs.ErrNotExist) || aborts.Load() != 2 {
			t.Errorf("%v, and %d aborts", err, aborts.Load())
		}
	})

	t.Run("an upload that is canceled", func(t *testing.T) {
		ctx, cancel := context.WithCancel(t.Context())
		var aborts atomic.Int64
		c := open(s3test.Proxy(t, endpoint, func(w http.ResponseWriter, r *http.Request, server http.Handler) {
			if r.URL.Query().Has("partNumber") {
				cancel()
			} else if r.Method == http.MethodDelete {
				aborts.Add(1)
			}
			server.ServeHTTP(w, r)
		}))
		if err := c.Upload(ctx, stage(t, large), "canceled", ""); !errors.Is(err, context.Canceled) || aborts.Load() != 1 {
			t.Errorf("%v, and %d aborts", err, aborts.Load())
		}
	})

	t.Run("a listing that fails on its second page", func(t *testing.T) {
		c := open(s3test.Proxy(t, endpoint, func(w http.ResponseWriter, r *http.Request, _ http.Handler) {
			if r.URL.Query().Has("continuation-token") {
				refuse(w, r, 403, "AccessDenied")
				return
			}
			fmt.Fprint(w, "<ListBucketResult><IsTruncated>true</IsTruncated><NextContinuationToken>2</NextContinuationToken><Contents><Key>a</Key></Contents></ListBucketResult>")
		}))
		if listed, err := c.ListPrefix(t.Context(), ""); !errors.Is(err, fault.Denied) || listed != nil {
			t.Errorf("got %v, %v", listed, err)
		}
	})

	t.Run("an object that changes", func(t *testing.T) {
		must.Get(0, direct.Save(t.Context(), "moving", []byte("before")))
		o := must.Get(direct.Stat(t.Context(), "moving"))
		must.Get(0, direct.Save(t.Context(), "moving", []byte("behind")))
		if _, err := io.ReadAll(must.Get(direct.Open(t.Context(), o, 0, o.Size))); !errors.Is(err, storage.ErrChanged) {
			t.Errorf("got %v", err)
		}
	})

	t.Run("a bucket in another region", func(t *testing.T) {
		c := open(s3test.Proxy(t, endpoint, func(w http.ResponseWriter, r *http.Request, _ http.Handler) {
			if !strings.Contains(r.Header.Get("Authorization"), "/eu-north-1/") {
				w.Header().Set("X-Amz-Bucket-Region", "eu-north-1")
				refuse(w, r, 301, "PermanentRedirect")
			}
		}))
		if err := c.Save(t.Context(), "far", []byte("text")); err != nil {
			t.Error(err)
		}
	})
}
