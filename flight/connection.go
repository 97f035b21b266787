package flight

import (
	"crypto/tls"
	"errors"
	"io"
	"log/slog"
	"net"

	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"
)

// handshaker sets up each gRPC connection: with TLS or without, and with a readBudget.
type handshaker struct {
	credentials.TransportCredentials
	log *slog.Logger
}

func newHandshaker(config *tls.Config, log *slog.Logger) handshaker {
	if config == nil {
		return handshaker{insecure.NewCredentials(), log}
	}
	return handshaker{credentials.NewTLS(config), log}
}

// connectionInfo is what a call finds in its peer's AuthInfo.
type connectionInfo struct {
	credentials.AuthInfo
	budget *readBudget
}

func (h handshaker) ServerHandshake(raw net.Conn) (net.Conn, credentials.AuthInfo, error) {
	conn, info, err := h.TransportCredentials.ServerHandshake(raw)
	if err != nil {
		if !errors.Is(err, io.EOF) { // EOF is a probe of the port
			h.log.Warn("a TLS handshake fails", "peer", raw.RemoteAddr().String(), "error", err) // the client sees little of the cause
		}
		return nil, nil, err
	}
	budget := &readBudget{}
	return budgetedConn{conn, budget}, connectionInfo{info, budget}, nil
}

type budgetedConn struct {
	net.Conn
	budget *readBudget
}

func (c budgetedConn) Read(p []byte) (int, error) {
	n, err := c.Conn.Read(p)
	c.budget.spend(int64(n))
	return n, err
}

// smallSendBuffers gives loopback connections a small send buffer. A large one gains nothing on one
// host, and makes the client read megabytes at once into memory that it must first fault in.
type smallSendBuffers struct{ net.Listener }

func (l smallSendBuffers) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	if tcp, ok := conn.(*net.TCPConn); ok && tcp.RemoteAddr().(*net.TCPAddr).IP.IsLoopback() {
		_ = tcp.SetWriteBuffer(200 << 10) // only a hint
	}
	return conn, err
}
