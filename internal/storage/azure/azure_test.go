package azure

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"strings"
	"testing"

	"github.com/Azure/azure-sdk-for-go/sdk/azidentity"

	"github.com/flightsrv/flightsrv/internal/fault"
	"github.com/flightsrv/flightsrv/internal/must"
	"github.com/flightsrv/flightsrv/internal/storage"
	"github.com/flightsrv/flightsrv/internal/storage/buckettest"
	"github.com/flightsrv/flightsrv/internal/storage/remote"
)

func TestSettings(t *testing.T) {
	const public = "https://acct.blob.core.windows.net"
	for variables, want := range map[string]settings{ // the zero value if they are refused
		"ACCOUNT=acct KEY=a2V5":              {"acct", public, "a2V5", ""},
		"ACCOUNT_NAME=acct ACCOUNT_KEY=a2V5": {"acct", public, "a2V5", ""},
		"ACCOUNT=acct SAS_TOKEN=?sv=1&sig=s": {"acct", public, "", "sv=1&sig=s"},
		"ACCOUNT=acct SAS_TOKEN=sig=s\n":     {"acct", public, "", "sig=s"},
		"SERVICE_ENDPOINT=" + public + "/":   {"acct", public, "", ""},

		"ACCOUNT=other KEY=b3RoZXI= CONNECTION_STRING=AccountName=acct;":                          {"acct", public, "", ""},
		"CONNECTION_STRING=AccountName=acct;accountkey=a2V5==;EndpointSuffix=core.cloud.invalid":  {"acct", "https://acct.blob.core.cloud.invalid", "a2V5==", ""},
		"CONNECTION_STRING=BlobEndpoint=http://127.0.0.1:1/acct;SharedAccessSignature=sv=1&sig=s": {"acct", "http://127.0.0.1:1/acct", "", "sv=1&sig=s"},

		"ACCOUNT=other SAS_TOKEN=sig=secret SERVICE_ENDPOINT=" + public: {},

		"KEY=secret": {}, "CONNECTION_STRING=DefaultEndpointsProtocol=https": {}, "SERVICE_ENDPOINT=" + public + "?sig=secret": {},
	} {
		t.Run(variables, func(t *testing.T) {
			buckettest.Mock(t, http.NotFound)
			t.Setenv("AZURE_STORAGE_CONNECTION_STRING", "")
			for variable := range strings.SplitSeq(variables, " ") {
				name, value, _ := strings.Cut(variable, "=")
				t.Setenv("AZURE_STORAGE_"+name, value)
			}
			got, err := readSettings("")
			if got != want || errors.Is(err, fault.Invalid) != (want == settings{}) || strings.Contains(fmt.Sprint(err), "secret") {
				t.Errorf("got %+v and %v", got, err)
			}
		})
	}
}

func TestAnotherAccountGetsNoSecret(t *testing.T) {
	buckettest.Mock(t, http.NotFound)
	all := newAccounts("")
	if own := all.named(buckettest.Account); own != all.named("") || own.key == "" {
		t.Errorf("the configured account has %+v", own.settings)
	}
	if other := all.named("other").settings; other != (settings{account: "other", endpoint: "https://other.blob.core.windows.net"}) {
		t.Errorf("another has %+v", other)
	}
}

func TestOtherProgramsGetAURLThatNamesTheAccount(t *testing.T) {
	for _, c := range []struct{ connection, host, want string }{
		{"AccountName=acct", "bucket", "abfss://bucket@acct.dfs.core.windows.net/f/a%20b"},
		{"AccountName=acct", "bucket@other.dfs.core.windows.net", "abfss://bucket@other.dfs.core.windows.net/f/a%20b"},
		{"AccountName=acct;EndpointSuffix=core.cloud.invalid", "bucket", "abfss://bucket@acct.dfs.core.cloud.invalid/f/a%20b"},
		{"UseDevelopmentStorage=true", "bucket", "az://bucket/f/a%20b"},
	} {
		buckettest.Mock(t, http.NotFound)
		t.Setenv("AZURE_STORAGE_CONNECTION_STRING", c.connection)
		if got := must.Get(Scheme("").Open(c.host, "f/")).(storage.Store).URL("a b"); got != c.want { // it sends no request
			t.Errorf("%+v: got %s", c, got)
		}
	}
}

func TestAnOutageOfTheTokenServiceIsNoRefusal(t *testing.T) {
	for answer, want := range map[*http.Response]bool{nil: true, {StatusCode: 503, Body: http.NoBody}: true, {StatusCode: 400, Body: http.NoBody}: false} {
		if err := classifyRenewal(&azidentity.AuthenticationFailedError{RawResponse: answer}, false); errors.As(err, new(remote.CredentialsOutage)) != want {
			t.Errorf("%v gave %#v", answer, err)
		}
	}
}

func TestTheFoldersOfAHierarchicalNamespaceAreNoFiles(t *testing.T) {
	buckettest.Mock(t, func(w http.ResponseWriter, r *http.Request) {
		if w.Header().Set("X-Ms-Meta-Hdi_isfolder", "true"); r.URL.Query().Get("include") == "metadata" {
			_, _ = io.WriteString(w, `<EnumerationResults ContainerName="bucket"><Blobs>
				<Blob><Name>a.parquet</Name><Metadata><hdi_isfolder>true</hdi_isfolder></Metadata></Blob>
				<Blob><Name Encoded="true">a.parquet/%EF%BF%BF</Name></Blob></Blobs></EnumerationResults>`)
		}
	})
	files := must.Get(Scheme("").Open(buckettest.Bucket, ""))
	listed := must.Get(files.ListPrefix(t.Context(), ""))
	if _, err := files.Stat(t.Context(), "a.parquet"); len(listed) != 1 || listed[0].Name != "a.parquet/\uffff" || !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("got %+v and %v", listed, err)
	}
}
