// Goclient times shuffled epochs to the Go client, against as many bytes over bare loopback TCP.
// It prints each contender's bytes a second, for each round, as JSON. bench/go_client.py runs it.
package main

import (
	"context"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"slices"
	"time"

	"github.com/apache/arrow-go/v18/arrow/util"

	"github.com/flightsrv/flightsrv/client"
)

func main() {
	server := flag.String("server", "", "the `URI` of flightsrv")
	dataset := flag.String("dataset", "", "the `NAME` to read")
	batchSize := flag.Int("batch-size", 256, "rows in a batch")
	rounds := flag.Int("rounds", 11, "epochs to time")
	sender := flag.Bool("send", false, "be the other end of bare TCP")
	flag.Parse()

	var err error
	if *sender {
		err = send()
	} else {
		err = compare(context.Background(), *server, client.Request{Dataset: *dataset, BatchSize: *batchSize}, *rounds)
	}
	if err != nil {
		log.Fatal(err)
	}
}

func compare(ctx context.Context, server string, r client.Request, rounds int) error {
	c, err := client.Connect(ctx, server)
	if err != nil {
		return err
	}
	defer c.Close()
	plan, err := c.Plan(ctx, r)
	if err != nil {
		return err
	}
	var size int64
	for batch, err := range c.Batches(ctx, r) { // this warms the server up, too
		if err != nil {
			return err
		}
		size += util.TotalRecordSize(batch)
		batch.Release()
	}
	raw, err := dialSender(size, size/plan.Steps)
	if err != nil {
		return err
	}
	defer raw.close()

	contenders := []struct {
		label string
		run   func() (time.Duration, error)
	}{
		{"raw TCP", func() (time.Duration, error) { return raw.receive(wholeTable) }},
		{"raw TCP, one buffer", func() (time.Duration, error) { return raw.receive(oneBuffer) }},
		{"Go client", func() (time.Duration, error) { return epoch(ctx, c, r, plan.Rows, (*client.Batch).Release) }},
		{"Go client, no Release", func() (time.Duration, error) { return epoch(ctx, c, r, plan.Rows, func(*client.Batch) {}) }},
	}
	rates := make(map[string][]float64)
	for round := range rounds + 1 {
		r.Epoch = uint64(round)
		for _, contender := range contenders {
			took, err := contender.run()
			if err != nil {
				return fmt.Errorf("%s: %w", contender.label, err)
			} else if round > 0 {
				rates[contender.label] = append(rates[contender.label], float64(size)/took.Seconds())
			}
		}
	}
	return json.NewEncoder(os.Stdout).Encode(rates)
}

// epoch checks, off the clock, that each row came once, and shuffled.
func epoch(ctx context.Context, c *client.Client, r client.Request, rows int64, done func(*client.Batch)) (time.Duration, error) {
	seen, began := make([]int64, 0, rows), time.Now()
	for batch, err := range c.Batches(ctx, r) {
		if err != nil {
			return 0, err
		}
		column, err := batch.Tensor("id")
		ids, typeErr := client.Values[int64](column)
		if err := errors.Join(err, typeErr); err != nil {
			return 0, err
		}
		seen = append(seen, ids...)
		done(batch)
	}
	took, shuffled := time.Since(began), !slices.IsSorted(seen)
	slices.Sort(seen)
	if !shuffled || int64(len(seen)) != rows || int64(len(slices.Compact(seen))) != rows {
		return 0, errors.New("an epoch is not a shuffle of the rows")
	}
	return took, nil
}
