package auth

import (
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"log/slog"
	"time"

	"github.com/flightsrv/flightsrv/internal/fault"
)

// LoadTLS returns a server's configuration from PEM files. If clientCA is set, clients need a certificate signed by it.
func LoadTLS(cert, key, clientCA string, log *slog.Logger) (*tls.Config, error) {
	paths := []string{cert, key}
	if clientCA != "" {
		paths = append(paths, clientCA)
	}
	files, err := newReloader(log, func(contents [][]byte) (*tls.Config, error) { return parseTLS(contents, log) }, []string{"tls_cert", "tls_key", "client_ca"}, paths...)
	if err != nil {
		return nil, fmt.Errorf("TLS cannot be set up: %w", err)
	}
	return &tls.Config{ClientAuth: files.get().ClientAuth, GetConfigForClient: func(*tls.ClientHelloInfo) (*tls.Config, error) { return files.get(), nil }}, nil
}

func parseTLS(contents [][]byte, log *slog.Logger) (*tls.Config, error) {
	pair, err := tls.X509KeyPair(contents[0], contents[1])
	if err != nil {
		return nil, fault.Errorf("%w; give %s and %s a certificate and its key, as PEM with no passphrase", err, fault.Setting("tls_cert"), fault.Setting("tls_key"))
	}
	if end := pair.Leaf.NotAfter; time.Now().After(end) {
		log.Warn("the certificate has expired, so clients will refuse it; renew it", "expired", end)
	}
	config := &tls.Config{Certificates: []tls.Certificate{pair}, MinVersion: tls.VersionTLS12}
	if len(contents) > 2 {
		config.ClientAuth, config.ClientCAs = tls.RequireAndVerifyClientCert, x509.NewCertPool()
		if !config.ClientCAs.AppendCertsFromPEM(contents[2]) {
			return nil, fault.Errorf("%s holds no certificate; give it as PEM", fault.Setting("client_ca"))
		}
	}
	return config, nil
}
