package main

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/spf13/pflag"

	"github.com/flightsrv/flightsrv/internal/server/auth"
	"github.com/flightsrv/flightsrv/internal/wire/dial"
)

// caller holds the flags by which a command and a server know each other. A token has no flag of
// its own, since any user of a machine can see a command line.
type caller struct{ tokenFile, ca, cert, key string }

func (c *caller) addFlags(flags *pflag.FlagSet) {
	flags.StringVar(&c.tokenFile, "token-file", "", "a `FILE` that holds the token for --server (default the token in $FLIGHTSRV_TOKEN)")
	flags.StringVar(&c.ca, "tls-ca", "", "a PEM `FILE` of the authorities to trust at a grpc+tls:// server (default the system's)")
	flags.StringVar(&c.cert, "client-cert", "", "a PEM `FILE` of the certificate to show that server")
	flags.StringVar(&c.key, "client-key", "", "a PEM `FILE` of that certificate's key")
}

func (c caller) load() (dial.Credentials, error) {
	loaded := dial.Credentials{Token: strings.TrimSpace(os.Getenv("FLIGHTSRV_TOKEN")), TLS: &tls.Config{}}
	if c.tokenFile != "" {
		token, err := auth.ReadFile("--token-file", c.tokenFile)
		if err != nil {
			return loaded, err
		}
		loaded.Token = strings.TrimSpace(strings.TrimPrefix(string(token), "\ufeff"))
	}
	if c.ca != "" {
		authorities, err := auth.ReadFile("--tls-ca", c.ca)
		if loaded.TLS.RootCAs = x509.NewCertPool(); err != nil {
			return loaded, err
		} else if !loaded.TLS.RootCAs.AppendCertsFromPEM(authorities) {
			return loaded, fmt.Errorf("--tls-ca %q holds no certificate; give it as PEM", c.ca)
		}
	}
	if (c.cert == "") != (c.key == "") {
		return loaded, errors.New("give --client-cert and --client-key together")
	} else if c.cert != "" {
		cert, certErr := auth.ReadFile("--client-cert", c.cert)
		key, keyErr := auth.ReadFile("--client-key", c.key)
		if err := cmp.Or(certErr, keyErr); err != nil {
			return loaded, err
		}
		pair, err := tls.X509KeyPair(cert, key)
		if err != nil {
			return loaded, fmt.Errorf("--client-cert and --client-key: %w", err)
		}
		loaded.TLS.Certificates = []tls.Certificate{pair}
	}
	return loaded, nil
}
