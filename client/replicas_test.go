package client_test

import (
	"context"
	"errors"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"

	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"
	"google.golang.org/grpc"

	"github.com/flightsrv/flightsrv/client"
	"github.com/flightsrv/flightsrv/flight"
)

// startReplicas returns three servers of one cache, and their URIs.
func startReplicas(t *testing.T, c flight.Config) (servers []server, uris []string) {
	sockets, dir := must(os.MkdirTemp("", "")), t.TempDir() //nolint:usetesting // a socket's path must be short
	t.Cleanup(func() { _ = os.RemoveAll(sockets) })
	for _, name := range []string{"a", "b", "c"} {
		c.Replicas = append(c.Replicas, "grpc+unix://"+filepath.Join(sockets, name))
	}
	for _, uri := range c.Replicas {
		servers = append(servers, serveOn(must(net.Listen("unix", strings.TrimPrefix(uri, "grpc+unix://"))), dir, c))
		t.Cleanup(servers[len(servers)-1].stop)
	}
	return servers, c.Replicas
}

func readIDs(t *testing.T, c *client.Client, r client.Request, each func(step int64)) (ids []int64) {
	for batch, err := range c.Batches(t.Context(), r) {
		if err != nil {
			t.Fatal(err)
		}
		ids = append(ids, must(client.Values[int64](must(batch.Tensor("id"))))...)
		each(batch.Step)
	}
	return ids
}

func TestAnEpochOutlivesAllButOneReplica(t *testing.T) {
	for survivor := range 3 {
		servers, _ := startReplicas(t, flight.Config{})
		c, r := servers[0].connect(t, client.WithReconnectTimeout(0)), client.Request{Dataset: "d", BatchSize: 100}
		upload(t, c, "d", 0, 4000, 1024) // more than can be on its way
		want := readIDs(t, c, r, func(int64) {})
		got := readIDs(t, c, r, func(step int64) {
			if step == 1 || step == 20 {
				servers[(survivor+1+int(step)%2)%3].stop()
			}
		})
		if !slices.Equal(got, want) || len(must(c.List(t.Context()))) != 1 {
			t.Errorf("with server %d left, the epoch differs", survivor)
		}
		servers[survivor].stop()
		if _, err := c.List(t.Context()); !errors.Is(err, client.ErrUnavailable) {
			t.Error(err)
		}
	}
}

func TestAFullReplicaIsPassedOver(t *testing.T) {
	servers, uris := startReplicas(t, flight.Config{Limits: flight.Limits{Streams: 1}})
	c := must(client.Connect(t.Context(), uris[0]+"-gone,"+uris[1], client.WithReconnectTimeout(0)))
	defer c.Close()
	upload(t, servers[0].connect(t), "d", 0, 4000, 1024)
	var open func(streams int) (int, error)
	open = func(streams int) (int, error) {
		for _, err := range c.Batches(t.Context(), client.Request{Dataset: "d", BatchSize: 100}) {
			if err != nil {
				return streams, err
			}
			return open(streams + 1)
		}
		return streams, nil
	}
	if streams, err := open(0); streams != 3 || err == nil || !strings.Contains(err.Error(), `"max_streams"`) {
		t.Errorf("after %d streams: %v", streams, err)
	}
}

func TestEveryReplicaIsTriedHoweverLongTheOthersTake(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var mu sync.Mutex
		tried := make(map[string]bool)
		silent := grpc.WithContextDialer(func(ctx context.Context, address string) (net.Conn, error) {
			mu.Lock()
			tried[address] = true
			mu.Unlock()
			<-ctx.Done()
			return nil, ctx.Err()
		})
		_, err := client.Connect(t.Context(), "a:1,b:1,c:1,d:1,e:1,f:1,g:1", client.WithDialOptions(silent))
		mu.Lock()
		defer mu.Unlock()
		if !errors.Is(err, client.ErrUnavailable) || len(tried) != 7 {
			t.Errorf("after trying %v: %v", tried, err)
		}
	})
}

func TestAShardFetchesOnlyItsOwnTicket(t *testing.T) {
	s, steady := start(t)
	upload(t, steady, "d", 0, 10, 1)
	traffic := &wire{limit: func() int { return 10_000 }} // the tickets of all shards take 2,000 times that
	r := client.Request{Dataset: "d", Shards: 1 << 16, Shard: 7}
	plan, err := s.connect(t, traffic.option(s), client.WithReconnectTimeout(0)).Plan(t.Context(), r)
	if err != nil || plan.Request.Shard != 7 || plan.Rows != 1<<16 {
		t.Errorf("got %+v, %v", plan, err)
	}
}

// hookedReader calls a function when it is first asked for a batch.
type hookedReader struct {
	array.RecordReader
	first func()
}

func (r hookedReader) Next() bool {
	r.first()
	return r.RecordReader.Next()
}

// Each upload that is admitted starts another, and so holds its replica's only slot.
func TestAnUploadPassesOverFullReplicasAndLosesNoRow(t *testing.T) {
	servers, _ := startReplicas(t, flight.Config{Limits: flight.Limits{Uploads: 1}})
	c := servers[0].connect(t, client.WithReconnectTimeout(0))
	var open func(held int)
	open = func(held int) {
		asked := false
		rows := hookedReader{numbered(memory.DefaultAllocator, 0, 10+held, 1), sync.OnceFunc(func() {
			if asked = true; held < len(servers) {
				open(held + 1)
			}
		})}
		d, err := c.Upload(t.Context(), rows, client.UploadOptions{})
		if held < len(servers) && (err != nil || d.Rows != int64(10+held)) {
			t.Errorf("upload %d gave %d rows and %v", held, d.Rows, err)
		} else if held == len(servers) && (asked || !errors.Is(err, client.ErrUnavailable) || !strings.Contains(err.Error(), `"max_uploads"`)) {
			t.Errorf("with every replica full: %v; it read rows: %t", err, asked)
		}
	}
	open(0)
}
