package flight

import (
	"bytes"
	"crypto/ed25519"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"io"
	"math/rand/v2"
	"net"
	"testing"
	"time"

	"google.golang.org/grpc/credentials"

	"github.com/flightsrv/flightsrv/internal/must"
)

type countedConn struct {
	net.Conn
	writes int
}

func (c *countedConn) Write(p []byte) (int, error) {
	c.writes++
	return c.Conn.Write(p)
}

// tlsPipe returns the ends of a connection with no buffer between them, and what lies below the server's TLS.
func tlsPipe(t *testing.T, bufferSize int) (server, client net.Conn, below *countedConn) {
	key := ed25519.NewKeyFromSeed(make([]byte, ed25519.SeedSize))
	template := &x509.Certificate{DNSNames: []string{"server"}, NotAfter: time.Now().Add(time.Hour)}
	der, roots := must.Get(x509.CreateCertificate(rand.NewChaCha8([32]byte{}), template, template, key.Public(), key)), x509.NewCertPool()
	roots.AddCert(must.Get(x509.ParseCertificate(der)))
	near, far := net.Pipe()
	t.Cleanup(func() { _ = far.Close() })
	below = &countedConn{Conn: near}
	dialed := tls.Client(far, &tls.Config{RootCAs: roots, ServerName: "server", NextProtos: []string{"h2"}})
	go func() { _ = dialed.Handshake() }()
	config := &tls.Config{Certificates: []tls.Certificate{{Certificate: [][]byte{der}, PrivateKey: key}}}
	server, _, err := joinRecords(credentials.NewTLS(config), bufferSize).ServerHandshake(below)
	return must.Get(server, err), dialed, below
}

func TestJoinedRecordsArriveWholeAndAtOnce(t *testing.T) {
	const bufferSize = 128 << 10
	server, client, below := tlsPipe(t, bufferSize)
	source := rand.NewChaCha8([32]byte{1})
	for _, size := range []int{1, 16 << 10, bufferSize, 9, 1 << 20} {
		want, got, written := make([]byte, size), make([]byte, size), make(chan error)
		must.Get(source.Read(want))
		below.writes = 0
		go func() {
			_, err := server.Write(want)
			written <- err
		}()
		must.Get(io.ReadFull(client, got))
		if err := <-written; err != nil || !bytes.Equal(got, want) || below.writes > size/bufferSize+1 {
			t.Errorf("%d bytes took %d writes, or have changed (%v)", size, below.writes, err)
		}
	}
	go server.Close()
	if _, err := client.Read(make([]byte, 1)); !errors.Is(err, io.EOF) {
		t.Errorf("closing gave %v", err)
	}
}

func TestClosingInterruptsAWriteOfJoinedRecords(t *testing.T) {
	server, client, _ := tlsPipe(t, 1<<20)
	written := make(chan error)
	go func() {
		_, err := server.Write(make([]byte, 512<<10))
		written <- err
	}()
	must.Get(client.Read(make([]byte, 1))) // so the records are being flushed
	if closeErr, err := server.Close(), <-written; closeErr != nil || !errors.Is(err, io.ErrClosedPipe) {
		t.Errorf("closing gave %v, and the write %v", closeErr, err)
	}
}
