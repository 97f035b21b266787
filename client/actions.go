package client

import (
	"context"
	"encoding/json"
	"errors"
	"io"

	"github.com/apache/arrow-go/v18/arrow/flight"

	"github.com/flightsrv/flightsrv/protocol"
)

// ask runs an action that is safe to repeat.
func ask[R any](ctx context.Context, c *Client, action string, body any) (result R, err error) {
	err = c.retry(ctx, func(server *replica) (bool, error) {
		return false, server.act(ctx, action, body, func(data []byte) error { return json.Unmarshal(data, &result) })
	})
	return result, err
}

// askOnce waits for a server that answers and is not busy, but does not repeat an action that may have run.
func askOnce[R any](ctx context.Context, c *Client, action string, body any) (result R, err error) {
	err = c.once(ctx, func(server *replica) (bool, error) {
		if err := server.act(ctx, protocol.VersionAction, struct{}{}, func([]byte) error { return nil }); err != nil {
			return false, err
		}
		err := translate(ctx, server.act(ctx, action, body, func(data []byte) error { return json.Unmarshal(data, &result) }))
		return !isBusy(err), err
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

// follow is ask, for an action that sends Updates before its result. Either function may be nil.
func follow[R any](ctx context.Context, c *Client, action string, body any, progress func(Progress), warn func(string)) (result R, _ error) {
	var last []byte
	err := c.retry(ctx, func(server *replica) (bool, error) {
		return false, server.act(ctx, action, body, func(data []byte) error {
			var update protocol.Update
			err := json.Unmarshal(data, &update)
			if update.Progress != nil && progress != nil {
				progress(*update.Progress)
			} else if update.Warning != "" && warn != nil {
				warn(update.Warning)
			}
			last = data
			return err
		})
	})
	if err == nil {
		err = json.Unmarshal(last, &result)
	}
	return result, err
}
