package web

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"net"
	"net/http"
	"net/url"
	"regexp"
	"strconv"
	"sync"
	"time"

	"github.com/flightsrv/flightsrv/internal/fault"
	"github.com/flightsrv/flightsrv/internal/outage"
	"github.com/flightsrv/flightsrv/internal/storage/remote"
)

const (
	maxRedirects = 10
	maxWait      = 5 * time.Minute // the Hub's rate limits start again after this long
)

// Client sends GET requests. It follows redirects itself, because an http.Client would pass a URL's query
// on as the Referer, send credentials to other ports and subdomains, and quote whole URLs in its errors.
type Client struct {
	Transport http.RoundTripper
	Allow     func(*url.URL) error // called before each request, also after a redirect
	Token     string               // a bearer token, for the origin of the first URL alone

	answered sync.Map // the origins that are worth waiting for
}

// Get returns the last answer of a chain of redirects. It retries a transient failure, and no error has a secret of the URL.
func (c *Client) Get(ctx context.Context, u *url.URL, byteRange string) (*http.Response, error) {
	first, isHome := u, true
	for hop := 0; hop <= maxRedirects; hop++ {
		if err := c.Allow(u); err != nil && hop > 0 {
			return nil, fault.Errorf("it is redirected, and %w", err)
		} else if err != nil {
			return nil, err
		}
		request := (&http.Request{Method: http.MethodGet, URL: u, Header: http.Header{"User-Agent": {"flightsrv"}, "Accept-Encoding": {"identity"}}}).WithContext(ctx)
		if byteRange != "" {
			request.Header.Set("Range", byteRange)
		}
		if isHome = isHome && origin(u) == origin(first); isHome && c.Token != "" {
			request.Header.Set("Authorization", "Bearer "+c.Token)
		} else if isHome && first.User != nil {
			password, _ := first.User.Password()
			request.SetBasicAuth(first.User.Username(), password)
		}
		response, err := c.send(request)
		if err != nil || response.StatusCode/100 != 3 || response.Header.Get("Location") == "" {
			return response, err
		}
		_ = response.Body.Close()
		if u, err = redirect(u, response.Header.Get("Location")); err != nil {
			return nil, err
		}
	}
	return nil, fault.Invalid.Errorf("it is redirected more than %d times, as a page that needs a login may be; give the URL of the file itself", maxRedirects)
}

func redirect(from *url.URL, location string) (*url.URL, error) {
	to, err := from.Parse(location)
	if err == nil {
		to, err = Parse(to.String())
	}
	switch {
	case err != nil:
		return nil, fault.Invalid.Errorf("it is redirected to something that is no http:// or https:// URL; give the URL of the file itself")
	case from.Scheme == "https" && to.Scheme == "http":
		return nil, fault.Denied.Errorf("it is redirected to %q, which is not encrypted; if you accept that, give that URL", publicName(to))
	}
	return to, nil
}

// send waits out an outage, if the context says so and the server has answered before.
func (c *Client) send(request *http.Request) (response *http.Response, _ error) {
	server := origin(request.URL)
	err := outage.Retry(request.Context(), func() (err error) {
		response, err = c.sendWithRetries(request)
		if err == nil {
			c.answered.Store(server, true)
		}
		return err
	})
	return response, err
}

// sendWithRetries is remote.Retry for a server that may say how long to wait.
func (c *Client) sendWithRetries(request *http.Request) (*http.Response, error) {
	ctx, server := request.Context(), origin(request.URL)
	_, isKnown := c.answered.Load(server)
	for attempt := 1; ; attempt++ {
		response, err := c.Transport.RoundTrip(request)
		var asked time.Duration
		if ctx.Err() != nil && err != nil {
			return nil, ctx.Err()
		} else if dns, ok := errors.AsType[*net.DNSError](err); ok && dns.IsNotFound && !isKnown {
			return nil, fault.Invalid.Errorf("the host %q is not known; check the URL, and this machine's network", dns.Name)
		} else if _, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
			return nil, fault.Invalid.Errorf("%s: %v; to trust a private authority, set SSL_CERT_FILE", server, err)
		} else if _, ok := errors.AsType[tls.RecordHeaderError](err); ok {
			return nil, fault.Invalid.Errorf("%s does not speak TLS; check the port, or write http://", server)
		} else if err == nil && !remote.IsTransient(response.StatusCode) {
			return response, nil
		} else if err == nil {
			_ = response.Body.Close()
			err, asked = errors.New(Status(response)), askedWait(response)
		}
		delay, timeout := remote.Backoff(attempt, err)
		if asked > maxWait {
			return nil, fault.Outage.Errorf("%s answers %v; try again in %s, as it asks", server, err, asked.Round(time.Second))
		} else if attempt == remote.Attempts || timeout != nil {
			err = fault.Outage.Errorf("%s fails (%v); check the URL, or try again later", server, err)
			if isKnown && asked == 0 && (response == nil || response.StatusCode != http.StatusInternalServerError) { // a site may give that for one URL for ever
				err = outage.Temporary(server, err)
			}
			return nil, err
		}
		select {
		case <-time.After(max(delay, asked)):
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
}

var rateLimit = regexp.MustCompile(`\br=0\s*;\s*t=(\d+)`)

// askedWait reads Retry-After, or the RateLimit that the Hub sends in its place.
func askedWait(response *http.Response) time.Duration {
	after := response.Header.Get("Retry-After")
	if limit := rateLimit.FindStringSubmatch(response.Header.Get("RateLimit")); limit != nil {
		after = cmp.Or(after, limit[1])
	}
	if date, err := http.ParseTime(after); err == nil {
		return time.Until(date)
	}
	seconds, _ := strconv.ParseInt(after, 10, 32) // 0 if there is none
	return time.Duration(seconds) * time.Second
}

// Status describes an answer without the server's own words, which may repeat the URL.
func Status(response *http.Response) string {
	return strconv.Itoa(response.StatusCode) + " " + http.StatusText(response.StatusCode)
}
