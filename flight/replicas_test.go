package flight_test

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	arrowflight "github.com/apache/arrow-go/v18/arrow/flight"
	"github.com/apache/arrow-go/v18/arrow/memory"
	"google.golang.org/protobuf/proto"
	"pgregory.net/rapid"

	"github.com/flightsrv/flightsrv/flight"
	"github.com/flightsrv/flightsrv/protocol"
)

func replica(t *testing.T, dir string, c flight.Config) arrowflight.Client {
	_, address := serve(t, dir, c)
	client := dial(address)
	t.Cleanup(func() { _ = client.Close() })
	return client
}

func rawStream(ctx context.Context, client arrowflight.Client, r protocol.Request) (all []byte) {
	stream := must(client.DoGet(ctx, &arrowflight.Ticket{Ticket: r.Ticket()}))
	for {
		data, err := stream.Recv()
		if err != nil {
			return append(all, err.Error()...)
		}
		all = append(all, must(proto.Marshal(data))...)
	}
}

// Bodies are pooled, so a gap that is not cleared would show another stream's bytes.
func TestReplicasServeTheSameBytes(t *testing.T) {
	dir := t.TempDir()
	small, large := replica(t, dir, flight.Config{Memory: 32 << 20}), replica(t, dir, flight.Config{Memory: 1 << 30})
	noise := upload(t.Context(), large, numbers(7, 2000), 2000)
	rapid.Check(t, func(t *rapid.T) {
		c := drawColumn(t, rapid.IntRange(0, 3).Draw(t, "depth"))
		rows := make([]map[string]any, rapid.IntRange(1, 40).Draw(t, "rows"))
		for i := range rows {
			rows[i] = map[string]any{"x": c.draw(t), "tokens": make([]int, i%5+1)}
		}
		s := arrow.NewSchema([]arrow.Field{{Name: "x", Type: c.kind, Nullable: true}, {Name: "tokens", Type: arrow.ListOf(arrow.PrimitiveTypes.Int16)}}, nil)
		source, _, err := array.RecordFromJSON(memory.DefaultAllocator, s, bytes.NewReader(must(json.Marshal(rows))))
		if err != nil {
			t.Fatal(err)
		}
		r := must(protocol.ParseRequest(fmt.Appendf(nil, `{"dataset": %q, "batch_size": %d, "remainder": "mask", "shards": 2 %s}`,
			upload(t.Context(), small, source, len(rows)), rapid.IntRange(1, 20).Draw(t, "batch"),
			rapid.SampledFrom([]string{``, `, "pad": {"tokens": {}}, "row_index": true`, `, "pack": {"column": "tokens", "length": 9}, "columns": ["tokens"]`}).Draw(t, "stages"))))
		want := rawStream(t.Context(), small, r)
		rawStream(t.Context(), large, protocol.Request{Dataset: noise, BatchSize: 71})
		if got := rawStream(t.Context(), large, r); !bytes.Equal(got, want) || !bytes.HasSuffix(want, []byte("EOF")) {
			t.Fatalf("the streams of %s differ, or fail: %q", c.kind, want[max(len(want)-200, 0):])
		}
	})
}

func TestShardsAreSpreadOverTheReplicas(t *testing.T) {
	for _, n := range []int{1, 2, 3, 4, 7} {
		var uris []string
		for i := range n {
			uris = append(uris, fmt.Sprintf("grpc://127.0.0.1:%d", 1+i)) // they are only told
		}
		dir, reversed := t.TempDir(), slices.Clone(uris)
		slices.Reverse(reversed)
		one, other := replica(t, dir, flight.Config{Memory: 1 << 30, Replicas: uris}), replica(t, dir, flight.Config{Memory: 1 << 30, Replicas: reversed})
		id := upload(t.Context(), one, numbers(1, 10), 10)
		orders := func(server arrowflight.Client, r protocol.Request) (all [][]string) {
			r.Dataset = id
			for _, e := range must(server.GetFlightInfo(t.Context(), &arrowflight.FlightDescriptor{Type: arrowflight.DescriptorCMD, Cmd: r.Ticket()})).Endpoint {
				all = append(all, nil)
				for _, location := range e.Location {
					all[len(all)-1] = append(all[len(all)-1], location.Uri)
				}
			}
			return all
		}
		for _, shards := range []int{1, 3, 8, 24, 64, 1000} {
			all := orders(one, protocol.Request{Shards: shards})
			if !slices.EqualFunc(all, orders(other, protocol.Request{Shards: shards, Epoch: 5}), slices.Equal) {
				t.Errorf("%d replicas place %d shards differently", n, shards)
			}
			lanes, load, afterFailure, laneOn := min(shards&-shards, 16), map[string]int{}, map[string]int{}, map[string]bool{}
			for shard, order := range all {
				if !slices.Equal(slices.Sorted(slices.Values(order)), uris) {
					t.Fatalf("shard %d has the locations %s", shard, strings.Join(order, " "))
				}
				load[order[0]]++
				laneOn[fmt.Sprint(shard%lanes, order[0])] = true
				if order[0] == uris[0] {
					order = order[min(1, n-1):]
				}
				afterFailure[order[0]]++
			}
			for _, uri := range uris[1:] {
				if load[uri] > (shards+n-1)/n || afterFailure[uri] > shards/(n-1)+2 {
					t.Errorf("%d shards on %d replicas: %v, and %v without one", shards, n, load, afterFailure)
				}
			}
			if len(laneOn) > lanes+n-1 {
				t.Errorf("%d shards on %d replicas fetch %d times %d lanes", shards, n, len(laneOn), lanes)
			}
		}
		homes := make(map[string]bool)
		for seed := range uint64(64) {
			homes[orders(one, protocol.Request{Seed: seed})[0][0]] = true
		}
		if len(homes) != n {
			t.Errorf("jobs of one shard use %d of %d replicas", len(homes), n)
		}
	}
}
