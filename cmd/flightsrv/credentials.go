package main

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"os"
	"strings"

	"github.com/spf13/pflag"

	"github.com/flightsrv/flightsrv/internal/fault"
	"github.com/flightsrv/flightsrv/internal/server/auth"
	"github.com/flightsrv/flightsrv/internal/wire/dial"
)

// credentialFlags are the flags for a command's token and TLS files. A token has no flag of
// its own, since any user of a machine can see a command line.
type credentialFlags struct{ tokenFile, ca, cert, key string }

func (c *credentialFlags) addFlags(flags *pflag.FlagSet) {
	flags.StringVar(&c.tokenFile, "token-file", "", "a `FILE` that holds the token for --server (default the token in $FLIGHTSRV_TOKEN)")
	flags.StringVar(&c.ca, "tls-ca", "", "a PEM `FILE` of the authorities to trust at a grpc+tls:// server (default the system's)")
	flags.StringVar(&c.cert, "client-cert", "", "a PEM `FILE` of the certificate to show that server")
	flags.StringVar(&c.key, "client-key", "", "a PEM `FILE` of that certificate's key")
}

func (c credentialFlags) load() (dial.Credentials, error) {
	loaded := dial.Credentials{Token: strings.TrimSpace(os.Getenv("FLIGHTSRV_TOKEN")), TLS: &tls.Config{}}
	if c.tokenFile != "" {
		token, err := auth.ReadFile(fault.Setting("token_file"), c.tokenFile)
		if err != nil {
			return loaded, err
		}
		loaded.Token = strings.TrimSpace(strings.TrimPrefix(string(token), "\ufeff"))
	}
	if c.ca != "" {
		authorities, err := auth.ReadFile(fault.Option("tls_ca"), c.ca)
		if loaded.TLS.RootCAs = x509.NewCertPool(); err != nil {
			return loaded, err
		} else if !loaded.TLS.RootCAs.AppendCertsFromPEM(authorities) {
			return loaded, fault.Errorf("the file %q holds no certificate; give %s one as PEM", c.ca, fault.Option("tls_ca"))
		}
	}
	if (c.cert == "") != (c.key == "") {
		return loaded, errors.New("give --client-cert and --client-key together")
	} else if c.cert != "" {
		cert, certErr := auth.ReadFile(fault.Option("client_cert"), c.cert)
		key, keyErr := auth.ReadFile(fault.Setting("client_key"), c.key)
		if err := cmp.Or(certErr, keyErr); err != nil {
			return loaded, err
		}
		pair, err := tls.X509KeyPair(cert, key)
		if err != nil {
			return loaded, fault.Errorf("%s and its key cannot be used: %w", fault.Option("client_cert"), err)
		}
		loaded.TLS.Certificates = []tls.Certificate{pair}
	}
	return loaded, nil
}
