package client

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/flight"
	"github.com/apache/arrow-go/v18/arrow/ipc"
	"github.com/apache/arrow-go/v18/arrow/util"

	"github.com/flightsrv/flightsrv/protocol"
)

// messageBytes is about the size that batches are cut down to, since the server holds each message whole.
const messageBytes = 8 << 20

// UploadOptions steer Upload. The zero value is ready to use.
type UploadOptions struct {
	Name        string           // by default, the dataset has only its id
	Shapes      map[string]Shape // of one row, by column
	DType       string           // the type that all floats are cast to, such as "float32"
	Compression string           // "zstd" trades speed for space
	Reading     Reading          // those of its options that are not for text or a query
}

// Upload converts all that rows gives into a dataset. If rows ends with an error, or ctx ends
// first, nothing is published. The caller still releases rows.
func (c *Client) Upload(ctx context.Context, rows array.RecordReader, o UploadOptions) (d Description, err error) {
	err = c.once(ctx, func(server *replica) (err error) { // rows can be read only once
		d, err = server.upload(ctx, rows, o)
		return err
	})
	return d, err
}

func (server *replica) upload(ctx context.Context, rows array.RecordReader, o UploadOptions) (d Description, err error) {
	call, cancel := context.WithCancel(ctx)
	defer cancel()
	command, err := json.Marshal(protocol.Upload{Name: o.Name, Shapes: o.Shapes, DType: o.DType, Compression: o.Compression, Reading: o.Reading})
	if err != nil {
		return d, err
	}
	stream, err := server.DoPut(call)
	if err != nil {
		return d, err
	}
	writer := flight.NewRecordWriter(stream, ipc.WithSchema(rows.Schema()))
	writer.SetFlightDescriptor(&flight.FlightDescriptor{Type: flight.DescriptorCMD, Cmd: command})
	for err == nil && rows.Next() {
		err = writeInPieces(writer, rows.RecordBatch())
	}
	if failed := rows.Err(); failed != nil {
		cancel()
		_ = writer.Close()
		return d, fmt.Errorf("reading the rows to upload: %w", failed)
	}
	if err = errors.Join(err, writer.Close()); err == nil {
		err = errors.Join(stream.Send(&flight.FlightData{AppMetadata: []byte(`{"commit":true}`)}), stream.CloseSend())
	}
	if err = unlessEnded(err); err == nil {
		err = drain(stream.Recv, func(r *flight.PutResult) error { return json.Unmarshal(r.AppMetadata, &d) })
	}
	return d, err
}

func writeInPieces(writer *flight.Writer, batch arrow.RecordBatch) error {
	rows := batch.NumRows()
	step := max(1, rows/(util.TotalRecordSize(batch)/messageBytes+1))
	for lo := int64(0); lo < rows; lo += step {
		piece := batch.NewSlice(lo, min(lo+step, rows))
		err := writer.Write(piece)
		if piece.Release(); err != nil {
			return err
		}
	}
	return nil
}
