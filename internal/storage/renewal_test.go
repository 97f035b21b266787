package storage_test

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/flightsrv/flightsrv/internal/fault"
	"github.com/flightsrv/flightsrv/internal/must"
	"github.com/flightsrv/flightsrv/internal/outage"
	"github.com/flightsrv/flightsrv/internal/storage"
	"github.com/flightsrv/flightsrv/internal/storage/buckettest"
	"github.com/flightsrv/flightsrv/internal/storage/schemes"
)

// issuer mocks a credential service of any cloud. Each token, and each key's id, holds the time of its expiry.
type issuer struct {
	*httptest.Server
	status  atomic.Int64 // of all answers, unless it is 0
	expires atomic.Int64 // of the latest token
	failed  atomic.Int64
}

func newIssuer(t *testing.T) *issuer {
	i := new(issuer)
	i.Server = httptest.NewServer(i)
	t.Cleanup(i.Close)
	return i
}

func (i *issuer) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	const life = 2
	expires := time.Now().Unix() + life + 1
	token, date := fmt.Sprint("until", expires), time.Unix(expires, 0).UTC().Format(time.RFC3339)
	switch status := int(i.status.Load()); {
	case status != 0:
		i.failed.Add(1)
		http.Error(w, `{"error": "as a test"}`, status)
	case strings.Contains(r.URL.Path, "universe"):
		http.NotFound(w, r)
	case r.Method == http.MethodPut, strings.HasSuffix(r.URL.Path, "security-credentials/"): // a session and a role of EC2
		w.Header().Set("X-Aws-Ec2-Metadata-Token-Ttl-Seconds", "300")
		fmt.Fprint(w, "name")
	case r.FormValue("Action") == "AssumeRoleWithWebIdentity":
		i.expires.Store(expires)
		fmt.Fprintf(w, `<AssumeRoleWithWebIdentityResponse><AssumeRoleWithWebIdentityResult><Credentials><AccessKeyId>%s</AccessKeyId><SecretAccessKey>dummy</SecretAccessKey>
			<SessionToken>dummy</SessionToken><Expiration>%s</Expiration></Credentials></AssumeRoleWithWebIdentityResult></AssumeRoleWithWebIdentityResponse>`, token, date)
	default:
		i.expires.Store(expires)
		fmt.Fprintf(w, `{"Version": 1, "Code": "Success", "AccessKeyId": %q, "SecretAccessKey": "dummy", "Expiration": %q,
			"access_token": %[1]q, "token_type": "Bearer", "expires_in": %[3]d, "expires_on": "%d"}`, token, date, life, expires)
	}
}

var tokenExpiry = regexp.MustCompile(`until(\d+)`)

func serveWhileValid(cloud buckettest.Cloud) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		switch match := tokenExpiry.FindStringSubmatch(r.Header.Get("Authorization")); {
		case match == nil:
			cloud.Refuse(w, r, 403, "AccessDenied")
		case time.Now().Unix() < must.Get(strconv.ParseInt(match[1], 10, 64)):
			fmt.Fprint(w, "text")
		case cloud == buckettest.S3:
			cloud.Refuse(w, r, 400, "ExpiredToken")
		default:
			cloud.Refuse(w, r, 401, "InvalidAuthenticationInfo")
		}
	}
}

// TestMain lets the test below use this program as its credential_process.
func TestMain(m *testing.M) {
	address := os.Getenv("TEST_ISSUER")
	if address == "" {
		os.Exit(m.Run())
	}
	answer := must.Get(http.Get(address))
	must.Get(os.Stdout.ReadFrom(answer.Body))
	must.Get(0, answer.Body.Close())
	os.Exit(map[int]int{http.StatusServiceUnavailable: 1, http.StatusForbidden: 126}[answer.StatusCode])
}

func TestACredentialServiceThatFailsIsAnOutage(t *testing.T) {
	file := func(text string) string {
		path := filepath.Join(t.TempDir(), "file")
		must.Get(0, os.WriteFile(path, []byte(text), 0o600))
		return path
	}
	var scenarios sync.WaitGroup
	var starts []func()
	for _, c := range []struct {
		name     string
		cloud    buckettest.Cloud
		settings func(url string) []string
	}{
		{"container", buckettest.S3, func(url string) []string { return []string{"AWS_CONTAINER_CREDENTIALS_FULL_URI", url} }},
		{"instance", buckettest.S3, func(url string) []string {
			return []string{"AWS_EC2_METADATA_DISABLED", "false", "AWS_EC2_METADATA_SERVICE_ENDPOINT", url}
		}},
		{"web identity", buckettest.S3, func(url string) []string {
			return []string{"AWS_ENDPOINT_URL_STS", url, "AWS_ROLE_ARN", "arn:aws:iam::123456789012:role/dummy", "AWS_WEB_IDENTITY_TOKEN_FILE", file("dummy")}
		}},
		{"process", buckettest.S3, func(url string) []string {
			return []string{"AWS_CONFIG_FILE", file(fmt.Sprintf("[default]\ncredential_process = TEST_ISSUER=%s %s\n", url, must.Get(os.Executable())))}
		}},
		{"Azure", buckettest.Azure, func(url string) []string {
			return []string{"AZURE_STORAGE_CONNECTION_STRING", "", "AZURE_TOKEN_CREDENTIALS", "ManagedIdentityCredential", "IDENTITY_ENDPOINT", url, "IDENTITY_HEADER", "dummy", "AZURE_CLIENT_ID", url}
		}},
		{"Google, federated", buckettest.GCS, func(url string) []string {
			return []string{"GOOGLE_APPLICATION_CREDENTIALS", file(fmt.Sprintf(`{"type": "external_account", "audience": "dummy", "token_url": %q,
				"subject_token_type": "urn:ietf:params:oauth:token-type:jwt", "credential_source": {"file": %q}}`, url, file("dummy")))}
		}},
		{"Google, metadata", buckettest.GCS, func(url string) []string { // last, since the SDK reads its variable at each request
			return []string{"GOOGLE_APPLICATION_CREDENTIALS", "", "HOME", t.TempDir(), "CLOUDSDK_CONFIG", t.TempDir(), "GCE_METADATA_HOST", strings.TrimPrefix(url, "http://")}
		}},
	} {
		mock := buckettest.MockTLS // tokens go only over https
		if c.cloud == buckettest.S3 {
			mock = buckettest.Mock
		}
		endpoint, service := mock(t, serveWhileValid(c.cloud)), newIssuer(t)
		settings := append(c.settings(service.URL), "AWS_ACCESS_KEY_ID", "", "AWS_MAX_ATTEMPTS", "1")
		for i := 0; i < len(settings); i += 2 {
			t.Setenv(settings[i], settings[i+1])
		}
		registry := schemes.New(schemes.Options{S3Endpoint: endpoint, GCSEndpoint: endpoint, AzureEndpoint: endpoint + "/" + buckettest.Account})
		store := must.Get(registry.OpenStore(string(c.cloud) + "://bucket"))
		must.Get(store.Load(t.Context(), "a")) // it reads the settings
		starts = append(starts, func() {
			if err := outlastIssuer(t, registry, store, service); err != nil {
				t.Errorf("%s: %v", c.name, err)
			}
		})
	}
	for _, start := range starts {
		scenarios.Go(start)
	}
	scenarios.Wait()
}

func outlastIssuer(t *testing.T, registry storage.Registry, store storage.Store, service *issuer) error {
	var waits atomic.Int64
	patient := outage.WithPatience(t.Context(), &outage.Patience{Limit: time.Minute, Notify: func(fault.Text) {
		waits.Add(1)
		service.status.Store(0)
	}})
	loadUntilItFails := func(status int64) (err error) {
		for service.status.Store(status); err == nil; time.Sleep(20 * time.Millisecond) {
			_, err = store.Load(t.Context(), "a")
		}
		return err
	}
	must.Get(store.Load(t.Context(), "a"))
	err := loadUntilItFails(http.StatusServiceUnavailable)
	if down := registry.Outages(); !errors.Is(err, fault.Outage) || !strings.Contains(err.Error(), "credential service fails") || len(down) != 1 || down[0].Kind != outage.Credentials {
		return fmt.Errorf("an outage gave %w, and is listed as %v", err, down)
	} else if time.Now().Unix() < service.expires.Load() {
		return errors.New("credentials that were still valid were not used")
	}
	if _, err := store.Load(patient, "a"); err != nil || waits.Load() != 2 || len(registry.Outages()) > 0 {
		return fmt.Errorf("after %d notices: %w", waits.Load(), cmp.Or(err, errors.New("no error")))
	}
	if err := loadUntilItFails(http.StatusForbidden); !errors.Is(err, fault.Denied) || outage.IsTemporary(err) {
		return fmt.Errorf("a refusal gave %w", err)
	}
	return nil
}

func TestTheFirstRequestWaitsOnlyForACredentialServiceThatIsBusy(t *testing.T) {
	for _, isBusy := range []bool{true, false} {
		service, serve := newIssuer(t), serveWhileValid(buckettest.S3)
		service.status.Store(http.StatusServiceUnavailable)
		buckettest.Mock(t, func(w http.ResponseWriter, r *http.Request) {
			if serve(w, r); service.failed.Load() >= 3 { // the SDK has given up
				service.status.Store(0)
			}
		})
		t.Setenv("AWS_ACCESS_KEY_ID", "")
		t.Setenv("AWS_CONTAINER_CREDENTIALS_FULL_URI", service.URL)
		want := error(nil)
		if !isBusy {
			service.Close()
			want = fault.Outage
		}
		if err := open(buckettest.S3, "").Save(t.Context(), "a", nil); !errors.Is(err, want) || outage.IsTemporary(err) {
			t.Errorf("got %v, want %v", err, want)
		}
	}
}
