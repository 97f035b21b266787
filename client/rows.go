package client

import (
	"context"
	"errors"

	"github.com/flightsrv/flightsrv/internal/fault"
)

// Rows fetches rows by their indices, in one call and as one batch in that order. An index counts the
// request's rows in stored order: all of its dataset's, or those that pass its Filter and Split. The
// request may also choose and change columns.
func (c *Client) Rows(ctx context.Context, r Request, indices ...int64) (*Batch, error) {
	if len(indices) == 0 || r.Shards > 1 {
		return nil, fault.Invalid.Errorf("Rows takes at least one index, and a request without Shards")
	}
	r.Rows, r.BatchSize = indices, len(indices)
	for batch, err := range c.batches(ctx, r, false) { // one batch does not pay for a segment of shared memory
		return batch, err
	}
	return nil, errors.New("the server sent no rows; leave Resume and Batches out of the request")
}
