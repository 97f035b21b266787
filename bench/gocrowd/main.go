// Gocrowd reads many streams at once, each on a connection of its own, as trainers do. It prints the
// bytes of all of them together, and the seconds. bench/crowd.py runs it.
package main

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"sync/atomic"
	"time"

	"github.com/apache/arrow-go/v18/arrow/util"
	"golang.org/x/sync/errgroup"

	"github.com/flightsrv/flightsrv/client"
)

type crowd struct {
	request client.Request
	epochs  int
	cancel  bool

	seen  [][]atomic.Int32 // for each epoch and row
	bytes atomic.Int64
}

func main() {
	var c crowd
	server := flag.String("server", "", "the `URI` of flightsrv")
	ca := flag.String("ca", "", "the `FILE` of its authority, if it has TLS")
	flag.StringVar(&c.request.Dataset, "dataset", "", "the `NAME` to read")
	flag.IntVar(&c.request.BatchSize, "batch-size", 256, "rows in a batch")
	streams := flag.Int("streams", 4, "how many are open at once")
	flag.IntVar(&c.request.Shards, "shards", 4, "how many streams share an epoch")
	flag.IntVar(&c.epochs, "epochs", 1, "how many they read in all")
	flag.BoolVar(&c.cancel, "cancel", false, "leave each stream after its first batch: half by cancelling, and half by hanging up")
	flag.Parse()

	authorities := x509.NewCertPool()
	pem, _ := os.ReadFile(*ca) // connecting fails without it
	authorities.AppendCertsFromPEM(pem)
	connect := func() (*client.Client, error) { // with no patience, so that no error is retried away
		return client.Connect(context.Background(), *server, client.WithTLS(&tls.Config{RootCAs: authorities}), client.WithReconnectTimeout(0))
	}
	if err := c.run(connect, *streams); err != nil {
		log.Fatal(err)
	}
}

func (c *crowd) run(connect func() (*client.Client, error), streams int) (err error) {
	trainers := make([]*client.Client, streams)
	for i := range trainers {
		if trainers[i], err = connect(); err != nil {
			return err
		}
	}
	group, ctx := errgroup.WithContext(context.Background())
	d, err := trainers[0].Inspect(ctx, c.request.Dataset)
	if err != nil {
		return err
	}
	for range c.epochs {
		c.seen = append(c.seen, make([]atomic.Int32, d.Rows))
	}
	began := time.Now()
	for i, trainer := range trainers {
		group.Go(func() (err error) {
			for n := i; n < c.epochs*c.request.Shards && err == nil; n += streams {
				hangUp := c.cancel && i%2 == 0
				if err = c.read(ctx, trainer, n, hangUp); err == nil && hangUp {
					trainer, err = connect()
				}
			}
			return err
		})
	}
	if err := group.Wait(); err != nil {
		return err
	}
	fmt.Println(c.bytes.Load(), time.Since(began).Seconds())
	for _, rows := range c.seen {
		for i := range rows {
			if rows[i].Load() != 1 && !c.cancel {
				return errors.New("an epoch does not hold each row once")
			}
		}
	}
	return nil
}

// read takes the n-th of all the epochs' shards.
func (c *crowd) read(ctx context.Context, trainer *client.Client, n int, hangUp bool) error {
	r := c.request
	r.Epoch, r.Shard, r.Remainder = uint64(n/r.Shards), n%r.Shards, client.Exact
	for batch, err := range trainer.Batches(ctx, r) {
		if err == nil && hangUp {
			return trainer.Close()
		} else if err != nil || c.cancel {
			return err
		}
		column, err := batch.Tensor("id")
		ids, typeErr := client.Values[int64](column)
		if err := errors.Join(err, typeErr); err != nil {
			return err
		}
		for _, id := range ids {
			c.seen[r.Epoch][id].Add(1)
		}
		c.bytes.Add(util.TotalRecordSize(batch))
		batch.Release()
	}
	return nil
}
