package flight

import (
	"errors"
	"io"
	"log/slog"
	"net"
	"os"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"
)

// maxWriteBuffer holds about a batch of the default size. More is no faster.
const maxWriteBuffer = 1 << 20

// handshaker sets up each gRPC connection: with TLS or without, and with a readBudget and a sendBuffer.
type handshaker struct {
	credentials.TransportCredentials
	log          *slog.Logger
	remoteBuffer int // see remoteBufferSize
}

// connectionOptions gives each connection with unsent data a 1,024th of the memory for its buffers, within limits.
func connectionOptions(c Config) []grpc.ServerOption {
	buffer := int(min(max(c.Memory>>10, 32<<10), maxWriteBuffer))
	h := handshaker{insecure.NewCredentials(), c.Log, remoteBufferSize(os.ReadFile)}
	if c.TLS != nil {
		buffer /= 2
		h.TransportCredentials = joinRecords(credentials.NewTLS(c.TLS), buffer)
	}
	return []grpc.ServerOption{grpc.Creds(h), grpc.WriteBufferSize(buffer)}
}

// connectionInfo is what a call finds in its peer's AuthInfo.
type connectionInfo struct {
	credentials.AuthInfo
	budget     *readBudget
	sendBuffer *sendBuffer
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
	return budgetedConn{conn, budget}, connectionInfo{info, budget, newSendBuffer(raw, raw.RemoteAddr(), h.remoteBuffer)}, nil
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
