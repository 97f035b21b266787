package web

import (
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/url"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/flightsrv/flightsrv/internal/fault"
	"github.com/flightsrv/flightsrv/internal/must"
	"github.com/flightsrv/flightsrv/internal/storage"
)

var table = "n\n" + strings.Repeat("1234567\n", 2000)

// handler also gets the number of the request, from 1.
type handler func(w http.ResponseWriter, r *http.Request, n int64)

func serve(t *testing.T, h handler) string {
	var count atomic.Int64
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { h(w, r, count.Add(1)) }))
	t.Cleanup(server.Close)
	return server.URL
}

func withRanges(w http.ResponseWriter, r *http.Request, etag, body string) {
	w.Header().Set("ETag", etag)
	http.ServeContent(w, r, "", time.Unix(1e9, 0), strings.NewReader(body))
}

// raw sends bytes as they are, and closes the connection.
func raw(w http.ResponseWriter, header, body string) {
	conn, _, _ := http.NewResponseController(w).Hijack()
	fmt.Fprintf(conn, "HTTP/1.1 %s\r\nConnection: close\r\n\r\n%s", header, body)
	conn.Close()
}

func zipped(text string) string {
	var out bytes.Buffer
	w := gzip.NewWriter(&out)
	must.Get(io.WriteString(w, text))
	w.Close()
	return out.String()
}

func anywhere(*url.URL) error { return nil }

type download struct{ name, version, body string }

func fetch(t *testing.T, files *Files, location string) (d download, _ error) {
	names, err := files.Add(t.Context(), []string{location})
	if err != nil {
		return d, err
	}
	site, name, _ := files.Schemes().Open(names[0][0])
	entry, err := site.Stat(t.Context(), name)
	if err != nil {
		return d, err
	}
	body := must.Get(site.Open(t.Context(), entry, 0, entry.Size))
	defer body.Close()
	data, err := io.ReadAll(body)
	return download{name, entry.Version, string(data)}, err
}

func TestServersThatGiveTheWholeFile(t *testing.T) {
	whole, half := fmt.Sprintf("200 OK\r\nContent-Length: %d", len(table)), len(table)/2
	cutOnce := func(header, body string) handler {
		return func(w http.ResponseWriter, _ *http.Request, n int64) {
			raw(w, header, map[bool]string{true: body[:len(body)/2], false: body}[n == 2])
		}
	}
	for name, c := range map[string]struct {
		hasVersion bool
		handler
	}{
		"ranges":              {true, func(w http.ResponseWriter, r *http.Request, _ int64) { withRanges(w, r, `"a"`, table) }},
		"a weak ETag":         {false, func(w http.ResponseWriter, r *http.Request, _ int64) { withRanges(w, r, `W/"a"`, table) }},
		"Last-Modified alone": {false, func(w http.ResponseWriter, r *http.Request, _ int64) { withRanges(w, r, "", table) }},
		"chunks":              {false, func(w http.ResponseWriter, _ *http.Request, _ int64) { fmt.Fprint(w, table) }},
		"no ranges, and cut":  {true, cutOnce(whole+"\r\nETag: \"a\"", table)},
		"no length, and cut":  {false, cutOnce("200 OK", table)},
		"gzip, and cut":       {true, cutOnce("200 OK\r\nContent-Encoding: gzip\r\nETag: \"a\"", zipped(table))},
		"a stale encoding":    {false, cutOnce(whole+"\r\nContent-Encoding: aws-chunked", table)},
		"CSV called HTML":     {false, cutOnce(whole+"\r\nContent-Type: text/html", table)},
		"gzip with ranges": {true, func(w http.ResponseWriter, r *http.Request, _ int64) {
			w.Header().Set("Content-Encoding", "gzip")
			withRanges(w, r, `"a"`, zipped(table))
		}},
		"resumed by range": {true, func(w http.ResponseWriter, r *http.Request, n int64) {
			if n == 2 {
				raw(w, whole+"\r\nETag: \"a\"", table[:half])
			} else if n == 1 || strings.HasPrefix(r.Header.Get("Range"), fmt.Sprintf("bytes=%d-", half)) {
				withRanges(w, r, `"a"`, table)
			}
		}},
		"in the second of a write": {false, func(w http.ResponseWriter, r *http.Request, _ int64) {
			w.Header().Set("Date", time.Unix(1e9, 0).UTC().Format(http.TimeFormat))
			withRanges(w, r, `"a"`, table)
		}},
		"too many requests": {true, func(w http.ResponseWriter, r *http.Request, n int64) {
			if n%2 == 1 {
				raw(w, "429 Slow\r\nRetry-After: 0", "")
			} else {
				withRanges(w, r, `"a"`, table)
			}
		}},
	} {
		got, err := fetch(t, New(anywhere), serve(t, c.handler)+"/a%20b.csv?download=1")
		if err != nil || got.body != table || got.name != "a b.csv" || (got.version != "") != c.hasVersion {
			t.Errorf("%s: %q has %d bytes and the version %q: %v", name, got.name, len(got.body), got.version, err)
		}
	}
}

func TestFailuresNameTheirCauseAndNoSecret(t *testing.T) {
	always := func(header, body string) handler {
		return func(w http.ResponseWriter, _ *http.Request, _ int64) { raw(w, header, body) }
	}
	const page = "\n<!DOCTYPE html><title>Log in</title>"
	for _, c := range []struct {
		path, words string
		kind        error
		handler
	}{
		{"/a.csv", "404", fault.NotFound, always("404 SECRET", "")},
		{"/a.csv", "expired", fault.Denied, always("403 No", "SECRET")},
		{"/a.csv", "web page", fault.Invalid, always("200 OK\r\nContent-Type: text/csv", page)},
		{"/a.csv", "web page", fault.Invalid, always("200 OK\r\nContent-Encoding: gzip", zipped(page))},
		{"/o/r/blob/main/a.csv", "/raw/", fault.Invalid, always("200 OK", page)},
		{"/a.csv", "Git LFS", fault.Invalid, always("200 OK", "version https://git-lfs.github.com/spec/v1\nsize 9\n")},
		{"/data/", "cannot be listed", fault.Invalid, always("200 OK", page)},
		{"/data/*.csv", "cannot be listed", fault.Invalid, always("404 No", "")},
		{"/a.csv", "with br", fault.Invalid, always("200 OK\r\nContent-Encoding: br", "x")},
		{"/a.csv", "1h0m0s", fault.Outage, always("429 Slow\r\nRetry-After: 3600", "")},
		{"/a.csv", "10m0s", fault.Outage, always("429 Slow\r\nRateLimit: \"api\";r=0;t=600", "")},
		{"/a.csv", "more than 10 times", fault.Invalid, always("302 Found\r\nLocation: /a.csv?sig=SECRET", "")},
		{"/a.csv", "no http://", fault.Invalid, always("302 Found\r\nLocation: file:///SECRET", "")},
		{"/a.csv", "no http://", fault.Invalid, always("302 Found\r\nLocation: /%zz?SECRET", "")},
		{"/a.csv", "breaks off", fault.Outage, always("200 OK\r\nContent-Length: 9000", table[:4000])},
		{"/a.csv", "breaks off", fault.Outage, always("200 OK\r\nContent-Length: 9000", table[:10])},
		{"/a.csv", "breaks off", fault.Outage, always("200 OK\r\nTransfer-Encoding: chunked", "2\r\nn\n\r\n")},
		{"/a.csv", "changed", storage.ErrChanged, func(w http.ResponseWriter, r *http.Request, n int64) { withRanges(w, r, fmt.Sprintf(`"%d"`, n), table) }},
		{"/a.csv", "changed", storage.ErrChanged, func(w http.ResponseWriter, _ *http.Request, n int64) {
			raw(w, "200 OK\r\nContent-Length: 9000", fmt.Sprint(n, table[:1000*n]))
		}},
	} {
		location := strings.Replace(serve(t, c.handler), "//", "//me:SECRET@", 1) + c.path + "?sig=SECRET"
		if _, err := fetch(t, New(anywhere), location); !errors.Is(err, c.kind) || !strings.Contains(err.Error(), c.words) || strings.Contains(err.Error(), "SECRET") {
			t.Errorf("for %q, got %v", c.words, err)
		}
	}
}

func TestCredentialsStayWithTheirOrigin(t *testing.T) {
	var seen []string
	var home string
	note := func(r *http.Request) { seen = append(seen, r.URL.Path+" "+r.Header.Get("Authorization")+r.Referer()) }
	cdn := serve(t, func(w http.ResponseWriter, r *http.Request, _ int64) {
		note(r)
		http.Redirect(w, r, home+"/back", http.StatusFound)
	})
	home = serve(t, func(w http.ResponseWriter, r *http.Request, _ int64) {
		if note(r); r.URL.Path != "/back" {
			http.Redirect(w, r, map[string]string{"/a": "/b", "/b": cdn + "/cdn"}[r.URL.Path], http.StatusFound)
		}
	})
	for token, sent := range map[string]string{"": "Basic bWU6cHc=", "t": "Bearer t"} {
		seen = nil
		client := Client{Transport: http.DefaultTransport, Allow: anywhere, Token: token}
		must.Get(client.Get(t.Context(), must.Get(Parse(strings.Replace(home, "//", "//me:pw@", 1)+"/a?sig=1")), "")).Body.Close()
		if want := []string{"/a " + sent, "/b " + sent, "/cdn ", "/back "}; !slices.Equal(seen, want) {
			t.Errorf("got %q, want %q", seen, want)
		}
	}
}

func TestHTTPSIsVerifiedAndNeverLeft(t *testing.T) {
	plain := serve(t, func(http.ResponseWriter, *http.Request, int64) { t.Error("the redirect was followed") })
	secure := httptest.NewTLSServer(http.RedirectHandler(plain+"/a.csv", http.StatusFound))
	defer secure.Close()
	files := New(anywhere)
	if _, err := fetch(t, files, secure.URL+"/a.csv"); !errors.Is(err, fault.Invalid) || !strings.Contains(err.Error(), "SSL_CERT_FILE") {
		t.Errorf("an unknown authority gave %v", err)
	}
	files.client.Transport = secure.Client().Transport
	if _, err := fetch(t, files, secure.URL+"/a.csv"); !errors.Is(err, fault.Denied) {
		t.Errorf("a redirect to http gave %v", err)
	}
}

func TestOneETagForManyFiles(t *testing.T) {
	var latest atomic.Value
	site := serve(t, func(w http.ResponseWriter, r *http.Request, _ int64) {
		if r.URL.Path == "/latest.csv" {
			http.Redirect(w, r, latest.Load().(string), http.StatusFound)
			return
		}
		w.Header().Set("Content-Disposition", `attachment; filename="Sheet 1.csv.gz"`)
		withRanges(w, r, `"same"`, r.URL.Query().Get("id"))
	})
	files := New(anywhere)
	get := func(path string) download { return must.Get(fetch(t, files, site+path)) }
	one, two, resigned := get("/export?id=1&X-Amz-Signature=a"), get("/export?id=2"), get("/export?X-Amz-Signature=b&id=1")
	if one.name != "export.csv.gz" || two.name != "export (2).csv.gz" || two.body != "2" || one.version == two.version || one != resigned {
		t.Errorf("got %q, %q and %q", one, two, resigned)
	}
	versions := make(map[string]bool)
	for _, target := range []string{"/v1.csv?id=1", "/v2.csv?id=1", "/v2.csv?id=2"} {
		latest.Store(target)
		versions[get("/latest.csv").version] = true
	}
	if len(versions) != 3 {
		t.Errorf("a redirect that moved was not noticed: %v", versions)
	}
}

func TestARedirectToANewURLEachTime(t *testing.T) {
	site := serve(t, func(w http.ResponseWriter, r *http.Request, n int64) {
		if r.URL.Path == "/a.csv" {
			http.Redirect(w, r, fmt.Sprintf("/once/%d", n), http.StatusFound)
		} else {
			withRanges(w, r, `"1"`, table)
		}
	})
	if got, err := fetch(t, New(anywhere), site+"/a.csv"); got.body != table {
		t.Errorf("got %d bytes and %v", len(got.body), err)
	}
}

func TestOnlyASignatureIsNoPartOfAnIdentity(t *testing.T) {
	for query, isSame := range map[string]bool{
		"st=#": false, "sr=#": false, "policy=#": false, "sig=#": false, "Signature=#": false, "access_token=#": false, "X-Amz-Signature=1&st=#": false,
		"X-Amz-Date=#&X-Amz-Signature=#": true, "sv=1&st=#&sig=#": true, "Expires=#&Signature=#&Key-Pair-Id=#": true, "password=#": true,
	} {
		one, two := "https://host/a?"+strings.ReplaceAll(query, "#", "1"), "https://host/a?"+strings.ReplaceAll(query, "#", "2")
		if (Identity(one) == Identity(two)) != isSame {
			t.Errorf("?%s gave %s and %s", query, Identity(one), Identity(two))
		}
	}
}

func TestExpand(t *testing.T) {
	for pattern, want := range map[string]string{
		"s-{008..010}.tar":          "s-008.tar s-009.tar s-010.tar",
		"{9..10}/{a,b}":             "9/a 9/b 10/a 10/b",
		"{1..0}":                    "1 0",
		`{x}?n={0..1}&q={"a","b"}`:  `{x}?n=0&q={"a","b"} {x}?n=1&q={"a","b"}`,
		"{0..999999999}":            "",
		"{0..999}/{0..999}/{0..99}": "",
	} {
		const site = "https://me:{a,b}@host/"
		urls, err := Expand(site + pattern)
		if got := strings.ReplaceAll(strings.Join(urls, " "), site, ""); got != want || (err != nil) != (want == "") {
			t.Errorf("%s gave %.100q, %v", pattern, got, err)
		}
	}
}

func TestRoots(t *testing.T) {
	root := must.Get(ParseRoot("https://Data.example:443/pub/my%20sets/"))
	for want, locations := range map[bool]string{
		true: "~/a.csv ~/a..b/..c.csv ~/a%2Fb.csv ~/a?x=../.. ~/100%25.csv HTTPS://me:pw@DATA.example:443/%70ub/my%20sets/a",
		false: `~-private/a ~%2Fa ~/../a ~/%2e%2E/a ~/..%2fa ~/a%2f..%2f..%2fb ~/..\a ~/..%5ca ~/..;x/a ~/%252e%252e/a ~/..%20/a ~/..%00 ~/%c0%ae%c0%ae/a ~/.. ` +
			"https://data.example/pub https://data.example/PUB/my%20sets/a http://data.example/pub/my%20sets/a https://data.example:8443/pub/my%20sets/a " +
			"https://data.example@other.example/pub/my%20sets/a https://data.example.other.example/pub/my%20sets/a https://data.example/x?/pub/my%20sets/",
	} {
		for location := range strings.FieldsSeq(strings.ReplaceAll(locations, "~", "https://data.example/pub/my%20sets")) {
			if root.Holds(must.Get(Parse(location))) != want {
				t.Errorf("%s: want %t", location, want)
			}
		}
	}
	for bad := range strings.FieldsSeq("https:// https://me@host https://host/a?b=c https://*.host https://host/a/..") {
		if _, err := ParseRoot(bad); !errors.Is(err, fault.Invalid) {
			t.Errorf("the root %s gave %v", bad, err)
		}
	}
}

func TestRedact(t *testing.T) {
	for location, want := range map[string]string{
		"https://me:p@ss@host:1/a@b-{0..1}.csv?sig=s#t": "https://host:1/a@b-{0..1}.csv?…",
		"HTTP://token@host/a.csv":                       "HTTP://host/a.csv",
		"https://me:pa/ss@host/a":                       "https://…",
		"https://me:pa?ss@host/a":                       "https://…",
		"https://me:pa#ss@host/a":                       "https://…",
	} {
		if got := storage.Redact(location); got != want {
			t.Errorf("%s gave %s", location, got)
		}
	}
}
