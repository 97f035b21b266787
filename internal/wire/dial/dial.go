// Package dial turns a server's URI and a caller's credentials into a gRPC connection.
package dial

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/url"
	"slices"
	"strings"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"

	"github.com/flightsrv/flightsrv/internal/fault"
	"github.com/flightsrv/flightsrv/internal/storage"
	"github.com/flightsrv/flightsrv/protocol"
)

// Address is a server's URI, taken apart.
type Address struct {
	Scheme string // grpc, grpc+tls or grpc+unix
	Place  string // HOST:PORT, or a socket's path
}

// Parse reads grpc://HOST:PORT, grpc+tls://HOST:PORT, grpc+unix://PATH, HOST:PORT or unix:PATH.
// After ://, a path may be percent-encoded, as stock clients need it to be.
func Parse(uri string) (Address, error) {
	for _, scheme := range []string{"grpc+unix://", "unix://", "unix:"} {
		if path, ok := strings.CutPrefix(uri, scheme); ok && path != "" {
			if decoded, err := url.PathUnescape(path); err == nil && scheme != "unix:" {
				path = decoded
			}
			return Address{"grpc+unix", path}, nil
		}
	}
	a := Address{"grpc", strings.TrimSuffix(strings.TrimPrefix(strings.TrimPrefix(uri, "grpc://"), "grpc+tcp://"), "/")}
	if place, ok := strings.CutPrefix(a.Place, "grpc+tls://"); ok {
		a = Address{"grpc+tls", place}
	}
	if host, port, err := net.SplitHostPort(a.Place); err != nil || strings.ContainsAny(host, "@/, ") || port == "" || strings.Trim(port, "0123456789") != "" {
		return a, fmt.Errorf("%q is not a server's address; write grpc://HOST:PORT, grpc+tls://HOST:PORT or grpc+unix://PATH", storage.Redact(uri))
	}
	return a, nil
}

// String returns the URI in the form that stock clients take.
func (a Address) String() string {
	if strings.HasSuffix(a.Scheme, "+unix") {
		return a.Scheme + "://" + (&url.URL{Path: a.Place}).EscapedPath()
	}
	return a.Scheme + "://" + a.Place
}

// Replicas puts the URIs of a cache's servers in the form that stock clients take, and sorts them, so that
// all servers place shards alike. With TLS, all must have it.
func Replicas(uris []string, hasTLS bool) (checked []string, _ error) {
	for _, uri := range uris {
		if uri = strings.TrimSpace(uri); hasTLS && !strings.Contains(uri, "://") {
			uri = "grpc+tls://" + uri
		}
		address, err := Parse(uri)
		if err != nil {
			return nil, err
		} else if hasTLS && !address.IsTLS() {
			return nil, fmt.Errorf("%s has no TLS, so this server's clients would not go there; write grpc+tls://", address)
		}
		checked = append(checked, address.String())
	}
	slices.Sort(checked)
	return slices.Compact(checked), nil
}

// IsTLS reports whether a connection to the address is encrypted.
func (a Address) IsTLS() bool { return a.Scheme == "grpc+tls" }

// Explain returns the error for a server that cannot be reached: what happened, and then what to check.
// gRPC reports the cause only as text, so cause must not have come from the server.
func (a Address) Explain(what string, cause error) error {
	has := func(text string) bool { return strings.Contains(cause.Error(), text) }
	remedy := fault.Textf("check that it is running")
	switch {
	case has("x509:"):
		return fault.Denied.Errorf("%s; check that its certificate is for that host, and is signed by the authority in %s", what, fault.Option("tls_ca"))
	case has("does not look like a TLS handshake"):
		remedy = fault.Textf("it does not use TLS, so write grpc://")
	case has("connection refused"), has("no such"), has("timeout"), has("deadline"):
	case a.IsTLS():
		remedy = fault.Textf("if it asks for a client's certificate, give one from its authority with %s, and see its log; else %s", fault.Option("client_cert"), remedy)
	case has("preface"):
		remedy = fault.Textf("if it uses TLS, write grpc+tls://; else %s", remedy)
	}
	return fault.Stopped.Errorf("%s; %s", what, remedy)
}

// Credentials are a caller's token and TLS settings. Either may be left out.
type Credentials struct {
	Token string
	TLS   *tls.Config // by default, the system's authorities are trusted
}

// Open returns a connection, which connects at its first call. The options come last, and so override the defaults.
func (a Address) Open(c Credentials, options ...grpc.DialOption) (*grpc.ClientConn, error) {
	target, own := a.Place, []grpc.DialOption{grpc.WithTransportCredentials(insecure.NewCredentials())}
	if a.IsTLS() {
		own[0] = grpc.WithTransportCredentials(credentials.NewTLS(c.TLS))
	} else if a.Scheme == "grpc+unix" {
		target, own = "localhost", append(own, grpc.WithContextDialer(func(ctx context.Context, _ string) (net.Conn, error) {
			return new(net.Dialer).DialContext(ctx, "unix", a.Place)
		}))
	}
	if strings.ContainsFunc(c.Token, func(r rune) bool { return r <= ' ' || r > '~' }) {
		return nil, errors.New("the token has a space or a character that is not ASCII; give the token alone, without its role and its name")
	}
	sent := headers{protocol.FailureHeader: "true"}
	if c.Token != "" {
		sent["authorization"] = "Bearer " + c.Token
	}
	return grpc.NewClient("passthrough:///"+target, slices.Concat(own, []grpc.DialOption{grpc.WithPerRPCCredentials(sent)}, options)...)
}

// headers go with every call.
type headers map[string]string

func (h headers) GetRequestMetadata(context.Context, ...string) (map[string]string, error) {
	return h, nil
}

// RequireTransportSecurity leaves that to the server, which may be on a socket or behind a mesh.
func (headers) RequireTransportSecurity() bool { return false }
