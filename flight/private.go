package flight

import (
	"context"
	"net"

	"google.golang.org/grpc/test/bufconn"
)

// NewPrivate starts a server that only this process can reach, through dial, which is for
// grpc.WithContextDialer. The flightsrv command uses it to work on a cache directly, with the same
// code as for a remote server. It reads any file, asks for no token, has no limits, and spends most
// of its memory on conversions. The caller must Shutdown.
func NewPrivate(c Config) (_ *Server, dial func(context.Context, string) (net.Conn, error), err error) {
	c.Limits, c.TLS, c.Replicas = noLimits(), nil, nil
	if c, err = c.withDefaults(); err != nil {
		return nil, nil, err
	}
	server, pipe := (&service{Config: c, private: true}).newServer(c.Memory*3/4), bufconn.Listen(256<<10)
	server.service.loader.DisableCopiesByRows()
	go func() { _ = server.Serve(pipe) }() // a pipe fails only by being closed
	return server, func(ctx context.Context, _ string) (net.Conn, error) { return pipe.DialContext(ctx) }, nil
}
