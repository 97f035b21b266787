// This reads one shard of an epoch with the stock Flight client of Arrow v15, and nothing of
// flightsrv's. It is a module of its own, because v15 and v18 cannot be linked together.
//
//	flightsrv serve examples/figures.jsonl
//	cd examples/arrow15 && go run . -epoch 3 -shards 2
package main

import (
	"context"
	"encoding/json"
	"flag"
	"fmt"
	"log"
	"math"

	"github.com/apache/arrow/go/v15/arrow/flight"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
)

func main() {
	server := flag.String("server", "127.0.0.1:8815", "the server's `HOST:PORT`")
	dataset := flag.String("dataset", "figures", "a dataset's name or id")
	epoch := flag.Uint64("epoch", 0, "chooses the order")
	shards := flag.Int("shards", 1, "how many trainers there are")
	shard := flag.Int("shard", 0, "which of them this is")
	flag.Parse()

	request := map[string]any{"dataset": *dataset, "epoch": *epoch, "shards": *shards, "shard": *shard, "batch_size": 32}
	if err := read(context.Background(), *server, request); err != nil {
		log.Fatal(err)
	}
}

func read(ctx context.Context, server string, request map[string]any) error {
	client, err := flight.NewClientWithMiddleware(server, nil, nil,
		grpc.WithTransportCredentials(insecure.NewCredentials()),
		grpc.WithDefaultCallOptions(grpc.MaxCallRecvMsgSize(math.MaxInt32))) // or a batch over 4 MiB is refused
	if err != nil {
		return err
	}
	defer client.Close()

	ticket, err := json.Marshal(request)
	if err != nil {
		return err
	}
	stream, err := client.DoGet(ctx, &flight.Ticket{Ticket: ticket})
	if err != nil {
		return err
	}
	reader, err := flight.NewRecordReader(stream)
	if err != nil {
		return err
	}
	defer reader.Release()

	for _, field := range reader.Schema().Fields() {
		shape, _ := field.Metadata.GetValue("flightsrv.shape")
		fmt.Println(field.Name, shape)
	}
	for reader.Next() {
		var batch struct {
			Step   int
			Resume json.RawMessage // as a request's "resume", this continues the epoch after the batch
		}
		if err := json.Unmarshal(reader.LatestAppMetadata(), &batch); err != nil {
			return err
		}
		fmt.Printf("step %d: %d rows\n", batch.Step, reader.Record().NumRows())
	}
	return reader.Err() // without this check, a broken stream looks like a short epoch
}
