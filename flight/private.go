package flight

import (
	"context"
	"net"

	"google.golang.org/grpc/test/bufconn"
)

// NewPrivate starts a server that only this process can reach, through dial. It is how a command
// works on a cache directly, by the same code as through a server. So it reads any file, and
// spends most of its memory on conversions. The caller must Shutdown.
func NewPrivate(c Config) (server *Server, dial func(context.Context, string) (net.Conn, error)) {
	c.Limits = noLimits()
	server, pipe := (&service{Config: c, private: true}).newServer(c.Memory*3/4), bufconn.Listen(256<<10)
	go func() { _ = server.Serve(pipe) }() // a pipe fails only by being closed
	return server, func(ctx context.Context, _ string) (net.Conn, error) { return pipe.DialContext(ctx) }
}
