package client_test

import (
	"context"
	"io"
	"net"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"
	"go.uber.org/goleak"
	"google.golang.org/grpc"

	"github.com/flightsrv/flightsrv/cache"
	"github.com/flightsrv/flightsrv/client"
	"github.com/flightsrv/flightsrv/convert"
	"github.com/flightsrv/flightsrv/flight"
)

// uri is that of the examples' server. It holds figures.jsonl, which is also under its source root.
var uri string

func TestMain(m *testing.M) {
	dir := must(os.MkdirTemp("", "flightsrv"))
	s := startServer(dir, "127.0.0.1:0")
	uri = "grpc://" + s.address
	c := must(client.Connect(context.Background(), uri))
	must(c.Warm(context.Background(), []string{"figures.jsonl"}, client.WarmOptions{}))
	_ = c.Close()
	goleak.VerifyTestMain(runFunc(func() int {
		defer os.RemoveAll(dir)
		defer s.stop()
		return m.Run()
	}))
}

type runFunc func() int

func (f runFunc) Run() int { return f() }

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

type server struct {
	dir, address string
	stop         func() // at once
}

// startServer listens on a Unix socket if the address is a path.
func startServer(dir, address string) server {
	network := "tcp"
	if filepath.IsAbs(address) {
		network = "unix"
	}
	return serveOn(must(net.Listen(network, address)), dir, flight.Config{SourceRoots: *must(convert.NewRoots([]string{"../examples"}))})
}

func serveOn(listener net.Listener, dir string, c flight.Config) server {
	c.Cache, c.Memory = must(cache.Open(context.Background(), dir, cache.Options{})), 1<<30
	s := must(flight.NewServer(c))
	go func() { _ = s.Serve(listener) }()
	now, cancel := context.WithCancel(context.Background())
	cancel()
	return server{dir, listener.Addr().String(), sync.OnceFunc(func() { s.Shutdown(now) })}
}

// start returns a new server, which only this test can reach even while it is down, and a client.
func start(t *testing.T, options ...client.Option) (server, *client.Client) {
	sockets := must(os.MkdirTemp("", "")) //nolint:usetesting // a socket's path must be short
	t.Cleanup(func() { _ = os.RemoveAll(sockets) })
	s := startServer(t.TempDir(), filepath.Join(sockets, "socket"))
	t.Cleanup(s.stop)
	return s, s.connect(t, options...)
}

func (s server) connect(t *testing.T, options ...client.Option) *client.Client {
	c := must(client.Connect(t.Context(), "grpc+unix://"+s.address, options...))
	t.Cleanup(func() { _ = c.Close() })
	return c
}

// wire counts a client's traffic, and breaks each connection once it has brought limit() bytes.
type wire struct {
	limit        func() int
	dialed, sent atomic.Int64
}

func (w *wire) option(s server) client.Option {
	return client.WithDialOptions(grpc.WithContextDialer(func(context.Context, string) (net.Conn, error) {
		conn, err := net.Dial("unix", s.address)
		w.dialed.Add(1)
		return &wireConn{conn, w, io.LimitReader(conn, int64(w.limit()))}, err
	}))
}

type wireConn struct {
	net.Conn
	wire *wire
	in   io.Reader
}

func (c *wireConn) Read(p []byte) (int, error) { return c.in.Read(p) }

func (c *wireConn) Write(p []byte) (int, error) {
	c.wire.sent.Add(int64(len(p)))
	return c.Conn.Write(p)
}

// numbered returns the rows from first on. Each has its number as "id", and width times as "x".
func numbered(mem memory.Allocator, first, rows, width int) array.RecordReader {
	b := array.NewRecordBuilder(mem, arrow.NewSchema([]arrow.Field{
		{Name: "id", Type: arrow.PrimitiveTypes.Int64},
		{Name: "x", Type: arrow.ListOf(arrow.PrimitiveTypes.Int64)},
	}, nil))
	defer b.Release()
	lists, row := b.Field(1).(*array.ListBuilder), make([]int64, width)
	for id := int64(first); id < int64(first+rows); id++ {
		for i := range row {
			row[i] = id
		}
		b.Field(0).(*array.Int64Builder).Append(id)
		lists.Append(true)
		lists.ValueBuilder().(*array.Int64Builder).AppendValues(row, nil)
	}
	batch := b.NewRecordBatch()
	defer batch.Release()
	return must(array.NewRecordReader(batch.Schema(), []arrow.RecordBatch{batch}))
}

func upload(t *testing.T, c *client.Client, name string, first, rows, width int) client.Description {
	mem := memory.NewCheckedAllocator(memory.DefaultAllocator)
	defer mem.AssertSize(t, 0)
	reader := numbered(mem, first, rows, width)
	defer reader.Release()
	return must(c.Upload(t.Context(), reader, client.UploadOptions{Name: name, Force: true}))
}
