package client

import (
	"context"
	"encoding/json"
	"errors"
	"io"

	"github.com/apache/arrow-go/v18/arrow/flight"

	"github.com/flightsrv/flightsrv/protocol"
)

// List describes each name's dataset, and then those that have none.
func (c *Client) List(ctx context.Context) ([]Description, error) {
	return ask[[]Description](ctx, c, protocol.ListAction, struct{}{})
}

// Inspect describes a dataset, given its name, its id or a unique prefix of that.
func (c *Client) Inspect(ctx context.Context, dataset string) (Description, error) {
	return ask[Description](ctx, c, protocol.InspectAction, protocol.Target{Dataset: dataset})
}

// Remove drops a name. The dataset goes once no other name, pin or stream holds it.
func (c *Client) Remove(ctx context.Context, dataset string) (Removal, error) {
	return askOnce[Removal](ctx, c, protocol.RemoveAction, protocol.Target{Dataset: dataset})
}

// Pin keeps a dataset in the cache until Unpin, even if it loses its names.
func (c *Client) Pin(ctx context.Context, dataset string) (Description, error) {
	return ask[Description](ctx, c, protocol.PinAction, protocol.Target{Dataset: dataset})
}

// Unpin drops a dataset's pins. If it was removed meanwhile, it now goes.
func (c *Client) Unpin(ctx context.Context, dataset string) (Removal, error) {
	return askOnce[Removal](ctx, c, protocol.UnpinAction, protocol.Target{Dataset: dataset})
}

// Jobs lists recent jobs, newest first.
func (c *Client) Jobs(ctx context.Context, q JobQuery) ([]Job, error) {
	return ask[[]Job](ctx, c, protocol.JobsAction, q)
}

// Cancel ends a job, for all who wait on it, and returns it. One that has ended stays as it is.
func (c *Client) Cancel(ctx context.Context, job string) (Job, error) {
	return ask[Job](ctx, c, protocol.CancelAction, protocol.JobTarget{Job: job})
}

// Version identifies the server's build.
func (c *Client) Version(ctx context.Context) (protocol.Version, error) {
	return ask[protocol.Version](ctx, c, protocol.VersionAction, struct{}{})
}

// ask is for actions that are safe to repeat.
func ask[R any](ctx context.Context, c *Client, action string, body any) (result R, err error) {
	err = c.persist(ctx, nil, func(server *replica) (bool, error) {
		return false, server.act(ctx, action, body, func(data []byte) error { return json.Unmarshal(data, &result) })
	})
	return result, err
}

// askOnce waits for the server, but does not repeat the action.
func askOnce[R any](ctx context.Context, c *Client, action string, body any) (result R, err error) {
	err = c.once(ctx, func(server *replica) error {
		return server.act(ctx, action, body, func(data []byte) error { return json.Unmarshal(data, &result) })
	})
	return result, err
}

func (server *replica) act(ctx context.Context, action string, body any, take func(result []byte) error) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	data, err := json.Marshal(body)
	if err != nil {
		return err
	}
	stream, err := server.DoAction(ctx, &flight.Action{Type: action, Body: data})
	if err != nil {
		return err
	}
	return drain(stream.Recv, func(r *flight.Result) error { return take(r.Body) })
}

var errNoResult = errors.New("the server gave no result; check that it is flightsrv")

// drain passes on each message of a stream, which must have at least one.
func drain[M any](receive func() (M, error), take func(M) error) error {
	for first := true; ; first = false {
		message, err := receive()
		switch {
		case errors.Is(err, io.EOF) && first:
			return errNoResult
		case errors.Is(err, io.EOF):
			return nil
		case err == nil:
			err = take(message)
		}
		if err != nil {
			return err
		}
	}
}
