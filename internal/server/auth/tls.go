package auth

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"log/slog"
	"time"
)

// LoadTLS returns a server's configuration, from PEM files. Unless clientCA is empty, clients must
// show a certificate that it has signed.
func LoadTLS(cert, key, clientCA string, log *slog.Logger) (*tls.Config, error) {
	paths := []string{cert, key}
	if clientCA != "" {
		paths = append(paths, clientCA)
	}
	files, err := watch(log, func(contents [][]byte) (*tls.Config, error) { return parseTLS(contents, log) }, []string{"--tls-cert", "--tls-key", "--client-ca"}, paths...)
	if err != nil {
		return nil, fmt.Errorf("TLS cannot be set up: %w", err)
	}
	return &tls.Config{ClientAuth: files.get().ClientAuth, GetConfigForClient: func(*tls.ClientHelloInfo) (*tls.Config, error) { return files.get(), nil }}, nil
}

func parseTLS(contents [][]byte, log *slog.Logger) (*tls.Config, error) {
	pair, err := tls.X509KeyPair(contents[0], contents[1])
	if err != nil {
		return nil, fmt.Errorf("%w; give --tls-cert and --tls-key a certificate and its key, as PEM with no passphrase", err)
	}
	if end := pair.Leaf.NotAfter; time.Now().After(end) {
		log.Warn("the certificate has expired, so clients will refuse it; renew --tls-cert", "expired", end)
	}
	config := &tls.Config{Certificates: []tls.Certificate{pair}, MinVersion: tls.VersionTLS12}
	if len(contents) > 2 {
		config.ClientAuth, config.ClientCAs = tls.RequireAndVerifyClientCert, x509.NewCertPool()
		if !config.ClientCAs.AppendCertsFromPEM(contents[2]) {
			return nil, errors.New("--client-ca holds no certificate; give it as PEM")
		}
	}
	return config, nil
}
