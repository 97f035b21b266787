// Goclient times shuffled epochs to the Go client, and as many bytes over bare loopback TCP. It prints the bytes of
// an epoch. Then it reads lines of an epoch and a quoted contender, and prints the seconds of each. bench/go_client.py runs it.
package main

import (
	"bufio"
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"runtime"
	"slices"
	"time"

	"github.com/apache/arrow-go/v18/arrow/util"

	"github.com/flightsrv/flightsrv/client"
)

func main() {
	server := flag.String("server", "", "the `URI` of flightsrv")
	dataset := flag.String("dataset", "", "the `NAME` to read")
	batchSize := flag.Int("batch-size", 256, "rows in a batch")
	sender := flag.Bool("send", false, "be the other end of bare TCP")
	flag.Parse()

	var err error
	if *sender {
		err = send()
	} else {
		err = serve(context.Background(), *server, client.Request{Dataset: *dataset, BatchSize: *batchSize})
	}
	if err != nil {
		log.Fatal(err)
	}
}

func serve(ctx context.Context, server string, r client.Request) error {
	c, err := client.Connect(ctx, server)
	if err != nil {
		return err
	}
	defer c.Close()
	shared, err := client.Connect(ctx, server, client.WithSharedMemory())
	if err != nil {
		return err
	}
	defer shared.Close()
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

	release, forget := (*client.Batch).Release, func(*client.Batch) {}
	contenders := map[string]func() (time.Duration, error){
		"raw TCP":                    func() (time.Duration, error) { return raw.receive(wholeTable) },
		"raw TCP, one buffer":        func() (time.Duration, error) { return raw.receive(oneBuffer) },
		"Go client, shared memory":   func() (time.Duration, error) { return epoch(ctx, shared, r, plan.Rows, release) },
		"Go client, TCP":             func() (time.Duration, error) { return epoch(ctx, c, r, plan.Rows, release) },
		"Go client, TCP, no Release": func() (time.Duration, error) { return epoch(ctx, c, r, plan.Rows, forget) },
	}
	fmt.Println(size)
	for orders := bufio.NewScanner(os.Stdin); orders.Scan(); {
		var label string
		if _, err := fmt.Sscanf(orders.Text(), "%d %q", &r.Epoch, &label); err != nil || contenders[label] == nil {
			return fmt.Errorf("%q is not an epoch and a contender", orders.Text())
		}
		took, err := contenders[label]()
		if err != nil {
			return fmt.Errorf("%s: %w", label, err)
		}
		runtime.GC() // or it would run during another contender's turn
		fmt.Println(took.Seconds())
	}
	return nil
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
