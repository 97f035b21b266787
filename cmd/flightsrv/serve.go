package main

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"os"
	"time"

	"github.com/spf13/cobra"

	"github.com/flightsrv/flightsrv/cache"
	"github.com/flightsrv/flightsrv/client"
	"github.com/flightsrv/flightsrv/convert"
	"github.com/flightsrv/flightsrv/flight"
	"github.com/flightsrv/flightsrv/protocol"
)

type serveFlags struct {
	conversion
	address address
	roots   []string
	drain   time.Duration
	users   string
	maxSize int64
	grace   *time.Duration
}

func (a *app) serveCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "serve [SOURCE...]",
		Short: "Convert any sources, then serve the cache",
		Long: `Convert any sources into one dataset, then serve every dataset in the cache over Arrow Flight.
The first line on stdout gives the address, once the server is ready.`,
		Example: "  flightsrv serve digits.parquet --shape pixels=8,8",
	}
	f := serveFlags{address: address{"tcp", "127.0.0.1:8815"}}
	f.addFlags(command)
	command.Flags().Var(&f.address, "listen", "HOST:PORT, where port 0 picks one, or unix:PATH")
	command.Flags().StringArrayVar(&f.roots, "source-root", nil, "a `FOLDER`, an s3:// prefix or a postgresql:// URL from which callers may have sources converted; repeatable")
	command.Flags().DurationVar(&f.drain, "drain", 10*time.Second, "how long calls and jobs may go on after SIGTERM")
	command.Flags().StringVar(&f.users, "while-locked", "", "exit once no process holds a flock on `FILE`")
	command.Flags().Func("max-size", "evict the least recently used datasets while the cache takes more than `SIZE`", func(text string) (err error) {
		f.maxSize, err = parseSize(text, 1)
		return err
	})
	addGrace(command, &f.grace)
	command.RunE = func(command *cobra.Command, sources []string) error {
		if err := cmp.Or(a.accept(f.conversion, command, sources), a.place.settle(command)); err != nil {
			return err
		}
		a.called = true
		return a.serve(command.Context(), sources, f)
	}
	return command
}

func (a *app) serve(ctx context.Context, sources []string, f serveFlags) error {
	c, err := a.place.open(ctx, a.log, false)
	if err != nil {
		return err
	}
	roots, err := convert.NewRoots(f.roots)
	if err != nil {
		return err
	}
	listener, err := f.address.listen(ctx) // first, so that a taken port does not wait for a conversion
	if err != nil {
		return err
	}
	defer listener.Close()
	example, err := a.prepare(ctx, c, sources, f.options)
	if err != nil {
		return err
	}

	server := flight.NewServer(flight.Config{Cache: c, Memory: a.memory, Roots: *roots, Log: a.log, MaxSize: f.maxSize, Grace: f.grace})
	stopped := make(chan error, 1)
	go func() { stopped <- server.Serve(listener) }()
	fmt.Fprintln(a.stdout, "listening on", uriOf(listener))
	if isPublic(listener) {
		a.log.Warn("anyone who can reach this address can read and write the cache", "address", listener.Addr())
	}
	fmt.Fprintf(a.stderr, snippet, quote(uriOf(listener)), quote(example))

	deserted := make(chan *os.File, 1)
	if f.users != "" {
		go watchUsers(ctx, f.users, deserted)
	}
	select {
	case lock := <-deserted:
		defer lock.Close()
		a.log.Info("exiting, since no process holds the lock", "file", f.users)
	case err = <-stopped:
	case <-ctx.Done():
		a.log.Info("draining; a second signal stops at once", "limit", f.drain)
	}
	drain, cancel := context.WithTimeout(context.WithoutCancel(ctx), f.drain)
	defer cancel()
	server.Shutdown(drain)
	return err
}

// prepare converts the sources, if any, and returns the dataset to show in the snippet.
func (a *app) prepare(ctx context.Context, c *cache.Cache, sources []string, o client.WarmOptions) (string, error) {
	if len(sources) > 0 {
		var d protocol.Description
		err := a.connected(ctx, func(c *client.Client) (err error) {
			d, err = a.warm(ctx, c, sources, o, newDisplay(a.stderr).newGauge(""))
			return err
		})
		if err != nil {
			return "", err
		}
		return d.Name, printWarmed(a.stderr, d)
	}
	entries, err := c.List(ctx)
	if err != nil || len(entries) == 0 {
		a.log.Info("the cache is empty; add a dataset with flightsrv warm or DoPut", "cache", c.Location())
		return "NAME", err
	}
	return cmp.Or(entries[0].Name, string(entries[0].ID)), nil
}

const snippet = `
Read an epoch from Python:

import json, pyarrow.flight as flight
client = flight.connect(%s)
request = {"dataset": %s, "epoch": 0, "shards": 1, "shard": 0, "batch_size": 256}
for chunk in client.do_get(flight.Ticket(json.dumps(request))):
    print(chunk.data.num_rows, chunk.data.column_names)

`

// quote returns a Python literal: JSON's escapes are Python's too.
func quote(text string) []byte {
	literal, _ := json.Marshal(text) // a string cannot fail to encode
	return literal
}
