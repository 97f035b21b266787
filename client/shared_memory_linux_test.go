package client_test

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"os"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"google.golang.org/grpc"
	"google.golang.org/grpc/metadata"

	"github.com/flightsrv/flightsrv/client"
	"github.com/flightsrv/flightsrv/protocol"
)

// segments returns the address ranges of the process's shared memory.
func segments() (ranges [][2]uintptr) {
	for line := range strings.Lines(string(must(os.ReadFile("/proc/self/maps")))) {
		if strings.Contains(line, "memfd:flightsrv") {
			var r [2]uintptr
			must(fmt.Sscanf(line, "%x-%x", &r[0], &r[1]))
			ranges = append(ranges, r)
		}
	}
	return ranges
}

func isShared(b *client.Batch) bool {
	at := reflect.ValueOf(must(client.Values[int64](must(b.Tensor("id"))))).Pointer()
	return slices.ContainsFunc(segments(), func(r [2]uintptr) bool { return r[0] <= at && at < r[1] })
}

// checkUnmapped stops the server first, since it maps the segments in this process too.
func checkUnmapped(t *testing.T, s server) {
	t.Helper()
	if s.stop(); len(segments()) > 0 {
		t.Errorf("%d segments are still mapped", len(segments()))
	}
}

func TestSharedMemoryGivesTheSameBatchesAndIsFreed(t *testing.T) {
	s, plain := start(t)
	schema := arrow.NewSchema([]arrow.Field{
		{Name: "id", Type: arrow.PrimitiveTypes.Int64},
		{Name: "text", Type: arrow.BinaryTypes.String, Nullable: true},
		{Name: "flag", Type: arrow.FixedWidthTypes.Boolean, Nullable: true},
		{Name: "grid", Type: arrow.FixedSizeListOf(2, arrow.FixedSizeListOf(1, arrow.PrimitiveTypes.Float32))},
		{Name: "list", Type: arrow.ListOf(arrow.PrimitiveTypes.Int32), Nullable: true},
		{Name: "pair", Type: arrow.StructOf(arrow.Field{Name: "a", Type: arrow.BinaryTypes.String, Nullable: true}), Nullable: true},
	}, nil)
	rows := array.NewJSONReader(strings.NewReader(strings.Repeat(`
		{"id": 1, "text": "a", "flag": true, "grid": [[1], [2]], "list": [1, 2], "pair": {"a": "b"}}
		{"id": 2, "grid": [[3], [4]]}
		{"id": 3, "text": "", "flag": false, "grid": [[5], [6]], "list": [], "pair": {}}`, 7)), schema)
	defer rows.Release()
	must(plain.Upload(t.Context(), rows, client.UploadOptions{Name: "d"}))

	shared := s.connect(t, client.WithSharedMemory())
	for _, r := range []client.Request{
		{Dataset: "d", BatchSize: 4},
		{Dataset: "d", BatchSize: 4, Pad: map[string]client.Pad{"list": {}}, RowIndex: true},
		{Dataset: "d", BatchSize: 2, Shards: 5, Shard: 4, Remainder: protocol.Exact}, // its last batch is empty
	} {
		describe := func(c *client.Client) (lines []string) {
			for batch, err := range c.Batches(t.Context(), r) {
				if must(batch, err).NumRows() > 0 && isShared(batch) != (c == shared) {
					t.Errorf("%s: step %d came the wrong way", r.Ticket(), batch.Step)
				}
				for _, field := range batch.Schema().Fields() {
					lines = append(lines, fmt.Sprintf("%d %v %s", batch.Step, field, must(json.Marshal(must(batch.Tensor(field.Name))))))
				}
				batch.Release()
			}
			return lines
		}
		if got, want := describe(shared), describe(plain); len(want) == 0 || !slices.Equal(got, want) {
			t.Errorf("%s: got %q, want %q", r.Ticket(), got, want)
		}
	}
	if batch := must(shared.Rows(t.Context(), client.Request{Dataset: "d"}, 0)); isShared(batch) {
		t.Error("Rows used shared memory")
	}
	checkUnmapped(t, s)
}

func TestKeptBatchesOutliveTheirClientAndServer(t *testing.T) {
	s, plain := start(t)
	upload(t, plain, "d", 0, 400, 8000) // 40 segments
	r := client.Request{Dataset: "d", BatchSize: 10}
	want, c := must(read(t, plain, r, nil)), s.connect(t, client.WithSharedMemory())
	var kept []*client.Batch
	for batch, err := range c.Batches(t.Context(), r) {
		kept = append(kept, must(batch, err))
	}
	if len(kept) != len(want) || !isShared(kept[0]) || isShared(kept[len(kept)-1]) {
		t.Fatalf("of %d batches, the first must be shared and the last copied", len(kept))
	}
	column := kept[0].Column(0).(*array.Int64)
	column.Retain()
	_ = c.Close()
	s.stop()
	for i, batch := range kept {
		if got := stepOf(t, batch); !reflect.DeepEqual(got, want[i]) {
			t.Errorf("got %v, want %v", got, want[i])
		}
		batch.Release()
	}
	if !slices.Equal(column.Values(), want[0].ids) {
		t.Errorf("a retained column holds %v", column)
	}
	column.Release()
	checkUnmapped(t, s)
}

func TestASharedEpochOutlivesItsServer(t *testing.T) {
	s, plain := start(t)
	upload(t, plain, "d", 0, 300, 8000)
	r := client.Request{Dataset: "d", BatchSize: 10, Batches: protocol.Batches{Start: 1, Stride: 2}}
	want, c := must(read(t, plain, r, nil)), s.connect(t, client.WithSharedMemory())
	restart := moveAndRestart(t, s, plain, "d")
	var got []step
	for batch, err := range c.Batches(t.Context(), r) {
		if restart(len(got)); !isShared(must(batch, err)) {
			t.Errorf("step %d is not shared", batch.Step)
		}
		got = append(got, stepOf(t, batch))
		batch.Release()
	}
	if !reflect.DeepEqual(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestAStreamLeavesSharedMemoryWhenTheServerHasNoMore(t *testing.T) {
	s, plain := start(t)
	upload(t, plain, "d", 0, 14, 1<<20) // 10 MiB a segment, of the server's 96
	r := client.Request{Dataset: "d", BatchSize: 1}
	want := must(read(t, plain, r, nil))
	var got []step
	var shared []bool
	for batch, err := range s.connect(t, client.WithSharedMemory()).Batches(t.Context(), r) {
		defer must(batch, err).Release()
		got, shared = append(got, stepOf(t, batch)), append(shared, isShared(batch))
	}
	if !reflect.DeepEqual(got, want) || !shared[0] || shared[10] {
		t.Errorf("got %v, want %v; shared: %v", got, want, shared)
	}
}

// divertOffers hides each offer of shared memory from the server, and passes its socket's address to take.
func divertOffers(take func(address string)) client.Option {
	return client.WithDialOptions(grpc.WithStreamInterceptor(func(ctx context.Context, desc *grpc.StreamDesc, conn *grpc.ClientConn,
		method string, call grpc.Streamer, options ...grpc.CallOption,
	) (grpc.ClientStream, error) {
		headers, _ := metadata.FromOutgoingContext(ctx)
		for _, text := range headers["flightsrv-shared-memory"] {
			var offer struct{ Secret string }
			if err := json.Unmarshal([]byte(text), &offer); err != nil {
				return nil, err
			}
			take(fmt.Sprintf("@flightsrv-%.16x", sha256.Sum256([]byte(offer.Secret))))
			ctx = metadata.NewOutgoingContext(ctx, metadata.Pairs("flightsrv-shared-memory", `{"secret": "of no socket on this host"}`))
		}
		return call(ctx, desc, conn, method, options...)
	}))
}

func TestWithoutSharedMemoryBatchesComeOverGRPC(t *testing.T) {
	s, plain := start(t)
	upload(t, plain, "d", 0, 100, 10)
	r := client.Request{Dataset: "d", BatchSize: 10}
	want := must(read(t, plain, r, nil))
	dial := func(address string) net.Conn {
		conn := must(net.Dial("unixpacket", address))
		t.Cleanup(func() { _ = conn.Close() })
		return conn
	}
	for name, take := range map[string]func(string){
		"a server on another host":  func(string) {},
		"a socket that stays quiet": func(address string) { dial(address) },
		"two connections":           func(address string) { dial(address); dial(address) },
		"a bad notice":              func(address string) { must(dial(address).Write([]byte("bad"))) },
	} {
		offers := 0
		c := s.connect(t, client.WithSharedMemory(), divertOffers(func(address string) { offers++; take(address) }))
		if got, err := read(t, c, r, nil); err != nil || offers != 1 || !reflect.DeepEqual(got, want) {
			t.Errorf("%s: after %d offers came %v, %v", name, offers, got, err)
		}
	}
}

func TestASharedLoopEndsEarly(t *testing.T) {
	s, c := start(t, client.WithSharedMemory(), client.WithReconnectTimeout(0))
	upload(t, c, "d", 0, 300, 8000)
	r := client.Request{Dataset: "d", BatchSize: 10}
	for batch, err := range c.Batches(t.Context(), r) {
		must(batch, err).Release()
		break
	}
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	var errs []error
	for batch, err := range c.Batches(ctx, r) {
		if errs = append(errs, err); err == nil {
			batch.Release()
			cancel()
		}
	}
	if len(errs) != 2 || !errors.Is(errs[1], context.Canceled) {
		t.Errorf("canceling gave %v", errs)
	}
	if steps, err := read(t, c, r, func(int) { _ = c.Close() }); err == nil {
		t.Errorf("closing gave %d steps, and %v", len(steps), err)
	}
	checkUnmapped(t, s)
}
