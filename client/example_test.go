package client_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/flightsrv/flightsrv/client"
)

// Read one shard of a shuffled epoch. The server runs as: flightsrv serve examples/figures.jsonl
func Example() {
	ctx := context.Background()
	c, err := client.Connect(ctx, uri)
	if err != nil {
		panic(err)
	}
	defer c.Close()

	request := client.Request{Dataset: "figures", Epoch: 3, Shards: 2, Shard: 0, BatchSize: 32}
	for batch, err := range c.Batches(ctx, request) {
		if err != nil {
			panic(err)
		}
		pixels, err := batch.Tensor("pixels")
		if err != nil {
			panic(err)
		}
		values, err := client.Values[float64](pixels)
		if err != nil {
			panic(err)
		}
		fmt.Println("step", batch.Step, pixels.Shape(), len(values))
		batch.Release()
	}
	// Output:
	// step 0 (32, 8, 8) 2048
	// step 1 (28, 8, 8) 1792
}

// The server filters and pads, and a padded column has the shape of its batch.
func ExampleClient_Batches_stages() {
	ctx := context.Background()
	c := must(client.Connect(ctx, uri))
	defer c.Close()

	request := client.Request{
		Dataset: "figures", Filter: "id < 3", Shuffle: new(false), Columns: []string{"lit"},
		Pad: map[string]client.Pad{"lit": {Value: "-1", Multiple: client.Sizes{4}}},
	}
	for batch, err := range c.Batches(ctx, request) {
		fmt.Println(must(must(batch, err).Tensor("lit")).Shape(), must(batch.Tensor("lit_length")).Text())
	}
	// Output:
	// (3, 16) [ 6  6 16]
}

// A saved point continues the epoch, here with another batch size. must panics on an error.
func ExampleClient_Batches_resume() {
	ctx := context.Background()
	c := must(client.Connect(ctx, uri))
	defer c.Close()

	var checkpoint []byte
	for batch, err := range c.Batches(ctx, client.Request{Dataset: "figures", Seed: 7, BatchSize: 50}) {
		checkpoint = must(json.Marshal(must(batch, err).Resume))
		break
	}

	var saved client.Resume
	if err := json.Unmarshal(checkpoint, &saved); err != nil {
		panic(err)
	}
	request := client.Request{Dataset: saved.Dataset, Epoch: saved.Epoch, Seed: saved.Seed, Resume: &saved, BatchSize: 40}
	for batch, err := range c.Batches(ctx, request) {
		fmt.Println("step", must(batch, err).Step, "has", batch.NumRows(), "rows")
	}
	// Output:
	// step 1 has 40 rows
	// step 2 has 30 rows
}

// On the server's host, batches need no copy. Each must be released.
func ExampleWithSharedMemory() {
	ctx := context.Background()
	c, err := client.Connect(ctx, uri, client.WithSharedMemory())
	if err != nil {
		panic(err)
	}
	defer c.Close()

	for batch, err := range c.Batches(ctx, client.Request{Dataset: "figures", BatchSize: 50}) {
		if err != nil {
			panic(err)
		}
		fmt.Println("step", batch.Step, "has", batch.NumRows(), "rows")
		batch.Release() // required
	}
	// Output:
	// step 0 has 50 rows
	// step 1 has 50 rows
	// step 2 has 20 rows
}

func ExampleClient_Warm() {
	ctx := context.Background()
	c := must(client.Connect(ctx, uri))
	defer c.Close()

	d, err := c.Warm(ctx, []string{"../examples/figures.jsonl"}, client.WarmOptions{
		Name:    "flat",
		Shapes:  map[string]client.Shape{"pixels": {64}},
		DType:   "float32",
		Upload:  true, // the file is here, not on the server
		Preload: true,
	})
	if err != nil {
		panic(err)
	}
	for _, column := range d.Columns {
		fmt.Println(column.Name, column.DType, column.Shape.Batch())
	}
	// Output:
	// id int64 (None,)
	// label string (None,)
	// pixels float32 (None, 64)
	// lit int64 (None, None)
}

func ExampleClient_Upload() {
	ctx := context.Background()
	c := must(client.Connect(ctx, uri))
	defer c.Close()

	schema := arrow.NewSchema([]arrow.Field{{Name: "point", Type: arrow.ListOf(arrow.PrimitiveTypes.Float32)}}, nil)
	rows := array.NewJSONReader(strings.NewReader(`{"point": [0, 1.5]} {"point": [2, -3]}`), schema)
	defer rows.Release()
	d, err := c.Upload(ctx, rows, client.UploadOptions{Name: "points"})
	if err != nil {
		panic(err)
	}
	fmt.Println(d.Name, d.Rows, d.Columns[0].Shape.Batch())
	// Output: points 2 (None, 2)
}

func ExampleTensor() {
	ctx := context.Background()
	c := must(client.Connect(ctx, uri))
	defer c.Close()

	for batch, err := range c.Batches(ctx, client.Request{Dataset: "figures", Shuffle: new(false), BatchSize: 3}) {
		lit := must(must(batch, err).Tensor("lit"))
		fmt.Println(lit)
		for i, row := range lit.Rows() {
			fmt.Println("row", i, "has", row.Len(), "and ends with", must(client.Item[int64](row, -1)))
		}
		_, err := client.Values[float64](lit)
		fmt.Println(errors.Is(err, client.ErrType), err)
		break
	}
	// Output:
	// [[17 18 19 20 21 22]
	//  [13 21 29 37 45 53]
	//  [ 9 10 11 ... 43 44 45]] shape=(3, None) dtype=int64
	// row 0 has 6 and ends with 22
	// row 1 has 6 and ends with 53
	// row 2 has 16 and ends with 45
	// true a tensor of int64 cannot be read as float64; ask for int64
}
