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
	"github.com/flightsrv/flightsrv/convert"
	"github.com/flightsrv/flightsrv/flight"
)

type serveFlags struct {
	conversion
	address address
	roots   []string
	drain   time.Duration
	users   string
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
	command.Flags().StringArrayVar(&f.roots, "source-root", nil, "a `FOLDER` under which the warm action may read; repeatable")
	command.Flags().DurationVar(&f.drain, "drain", 10*time.Second, "how long calls may go on after SIGTERM")
	command.Flags().StringVar(&f.users, "while-locked", "", "exit once no process holds a flock on `FILE`")
	command.RunE = a.onCache(func(ctx context.Context, c *cache.Cache, sources []string) error { return a.serve(ctx, c, sources, f) })
	return command
}

func (a *app) serve(ctx context.Context, c *cache.Cache, sources []string, f serveFlags) error {
	roots, err := convert.NewRoots(f.roots)
	if err != nil {
		return err
	}
	listener, err := f.address.listen(ctx) // first, so that a taken port does not wait for a conversion
	if err != nil {
		return err
	}
	defer listener.Close()
	example, err := a.prepare(ctx, c, sources, f.conversion)
	if err != nil {
		return err
	}

	server := flight.NewServer(flight.Config{Cache: c, Memory: f.memory, Roots: *roots, Log: a.log})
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
func (a *app) prepare(ctx context.Context, c *cache.Cache, sources []string, how conversion) (string, error) {
	if len(sources) > 0 {
		d, err := a.convert(ctx, c, sources, how)
		if err != nil {
			return "", err
		}
		return d.Name, printDescription(a.stderr, d, warmVerb(d))
	}
	entries, err := c.List()
	if err != nil || len(entries) == 0 {
		a.log.Info("the cache is empty; add a dataset with flightsrv warm or DoPut", "cache", c.Dir())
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
