// Package gcs is the storage in a bucket of Google Cloud Storage, for caches and sources.
//
// It uses Google's generated client of the JSON API. The hand-written one, cloud.google.com/go/storage,
// links gRPC's xDS and a metrics exporter, which make the binary far larger and slower to start.
package gcs

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"net/url"
	"os"
	"regexp"
	"strings"
	"sync"

	"cloud.google.com/go/auth/credentials"
	"cloud.google.com/go/auth/httptransport"
	"google.golang.org/api/option"
	api "google.golang.org/api/storage/v1"

	"github.com/flightsrv/flightsrv/internal/fault"
	"github.com/flightsrv/flightsrv/internal/storage"
	"github.com/flightsrv/flightsrv/internal/storage/remote"
)

var bucketName = regexp.MustCompile(`^[a-z0-9][a-z0-9_.-]*$`)

// Scheme returns the gs:// scheme, which uses the Application Default Credentials.
// If the endpoint is empty, it is $STORAGE_EMULATOR_HOST, or else Google's.
func Scheme(endpoint string) storage.Scheme {
	c := &clients{endpoint: endpoint}
	if emulator := os.Getenv("STORAGE_EMULATOR_HOST"); endpoint == "" && emulator != "" {
		if c.endpoint, c.isEmulator = emulator, true; !strings.Contains(emulator, "://") {
			c.endpoint = "http://" + emulator
		}
	}
	c.unsigned = sync.OnceValues(func() (*api.Service, error) { return c.connect(remote.NewClient(), "") })
	found := &remote.Credentials{Cloud: "Google", Remedy: "run gcloud auth application-default login, or set GOOGLE_APPLICATION_CREDENTIALS", Find: c.findCredentials, Renewals: &c.tokens}
	monitor := new(remote.Monitor)
	return storage.Scheme{
		Names:   []string{"gs", "gcs"},
		Outages: monitor.Outages,
		Open: func(bucket, folder string) (storage.Remote, error) {
			if !bucketName.MatchString(bucket) {
				return nil, fault.Invalid.Errorf("write gs://BUCKET/KEY, with the bucket in lower case; an endpoint goes in %s", fault.Setting("gcs_endpoint"))
			}
			return &remote.Bucket{
				Scheme: "gs", Name: bucket, Folder: folder, Credentials: found, Monitor: monitor,
				Connect:   func(signed bool) (remote.Service, error) { return c.service(bucket, signed) },
				IfRefused: "their role on the bucket: Storage Object Viewer to read, or Storage Object User to write",
			}, nil
		},
	}
}

// clients holds the SDK's clients for one endpoint.
type clients struct {
	endpoint   string
	isEmulator bool
	unsigned   func() (*api.Service, error)
	signed     *api.Service // set by findCredentials
	tokens     tokens
}

func (c *clients) connect(client *http.Client, payer string) (*api.Service, error) {
	const path = "/storage/v1"
	host := strings.TrimSuffix(strings.TrimRight(cmp.Or(c.endpoint, "https://storage.googleapis.com"), "/"), path)
	client.Transport = transport{client.Transport, payer}
	return api.NewService(context.Background(), option.WithHTTPClient(client), option.WithEndpoint(host+path+"/"))
}

// transport adds what all requests of a kind need.
type transport struct {
	http.RoundTripper
	payer string // the project that a requester-pays bucket bills
}

func (t transport) RoundTrip(r *http.Request) (*http.Response, error) {
	r = r.Clone(r.Context())
	if t.payer != "" {
		r.URL.RawQuery += "&userProject=" + url.QueryEscape(t.payer)
	}
	// An object with Content-Encoding: gzip would otherwise come decompressed, whole, and of another size
	// than listed. The SDK lets no call set this header.
	if r.URL.Query().Get("alt") == "media" {
		r.Header.Set("Accept-Encoding", "gzip")
	}
	return t.RoundTripper.RoundTrip(r)
}

func (c *clients) findCredentials(ctx context.Context) error {
	if c.isEmulator || strings.HasPrefix(strings.ToLower(c.endpoint), "http:") {
		return errors.New("none are sent to an emulator, or over http://")
	}
	found, err := credentials.DetectDefault(&credentials.DetectOptions{Scopes: []string{api.CloudPlatformScope}, Client: &http.Client{Transport: remote.NewTransport()}})
	if err != nil {
		return err
	} else if _, err := found.Token(ctx); err != nil {
		return classifyRenewal(err)
	} else if _, err := found.UniverseDomain(ctx); err != nil { // the SDK asks only once, and would keep the error
		return classifyRenewal(err)
	}
	c.tokens.use(found.TokenProvider)
	if _, err := c.tokens.Get(ctx); err != nil {
		return err
	}
	found.TokenProvider = &c.tokens
	client := remote.NewClient()
	signing, err := httptransport.NewClient(&httptransport.Options{Credentials: found, BaseRoundTripper: client.Transport, DisableTelemetry: true})
	if err != nil {
		return err
	}
	client.Transport = signing.Transport
	c.signed, err = c.connect(client, os.Getenv("GOOGLE_CLOUD_QUOTA_PROJECT"))
	return err
}

func (c *clients) service(bucket string, signed bool) (remote.Service, error) {
	if signed {
		return service{c.signed.Objects, bucket}, nil
	}
	client, err := c.unsigned()
	if err != nil {
		return nil, err
	}
	return service{client.Objects, bucket}, nil
}
