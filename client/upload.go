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

	"github.com/flightsrv/flightsrv/internal/wire/flightdata"
	"github.com/flightsrv/flightsrv/protocol"
)

// messageBytes is about the size that batches are cut down to, since the server holds each message whole.
const messageBytes = 8 << 20

// UploadOptions steer Upload. The zero value is ready to use.
type UploadOptions struct {
	Name        string           // by default, the dataset has only its id
	Force       bool             // move the name even to an empty dataset, or to other types
	Shapes      map[string]Shape // of one row, by column
	DType       string           // the type that all floats are cast to, such as "float32"
	Compression string           // "zstd" trades speed for space
	Reading     Reading          // those of its options that are not for text or a query
}

// Upload converts all that rows gives into a dataset. If rows ends with an error, or ctx ends
// first, nothing is published. The caller still releases rows.
//
// It reads no row until a server has room for the upload. After that, it is not repeated.
func (c *Client) Upload(ctx context.Context, rows array.RecordReader, o UploadOptions) (d Description, err error) {
	command, err := json.Marshal(protocol.Upload{Name: o.Name, Force: o.Force, Shapes: o.Shapes, DType: o.DType, Compression: o.Compression, Reading: o.Reading})
	if err != nil {
		return d, err
	}
	err = c.once(ctx, func(server *replica) (bool, error) {
		ctx, cancel := context.WithCancel(ctx)
		defer cancel()
		stream, err := server.DoPut(ctx)
		if err == nil {
			err = awaitAdmission(stream, command, rows.Schema())
		}
		if err != nil {
			return false, err
		}
		if err := sendRows(stream, rows); err != nil {
			return true, err
		}
		return true, drain(stream.Recv, func(r *flight.PutResult) error { return json.Unmarshal(r.AppMetadata, &d) })
	})
	return d, err
}

func awaitAdmission(stream flight.FlightService_DoPutClient, command []byte, schema *arrow.Schema) error {
	descriptor := &flight.FlightDescriptor{Type: flight.DescriptorCMD, Cmd: command}
	if err := unlessEnded(stream.Send(&flight.FlightData{FlightDescriptor: descriptor, DataHeader: flightdata.SchemaHeader(schema)})); err != nil {
		return err
	}
	if header, _ := stream.Header(); header.Get(protocol.AdmittedHeader) != nil {
		return nil
	}
	_ = stream.CloseSend() // Recv tells what is wrong
	return drain(stream.Recv, func(*flight.PutResult) error { return errNoResult })
}

// sendRows commits the upload only if rows ends well.
func sendRows(stream flight.FlightService_DoPutClient, rows array.RecordReader) (err error) {
	writer := flight.NewRecordWriter(&afterSchema{stream: stream}, ipc.WithSchema(rows.Schema()))
	for err == nil && rows.Next() {
		err = writeInPieces(writer, rows.RecordBatch())
	}
	err = errors.Join(err, writer.Close())
	if failed := rows.Err(); failed != nil {
		return fmt.Errorf("reading the rows to upload: %w", failed)
	}
	if err == nil {
		err = errors.Join(stream.Send(&flight.FlightData{AppMetadata: []byte(`{"commit":true}`)}), stream.CloseSend())
	}
	return unlessEnded(err)
}

// afterSchema drops a writer's first message, which has been sent already.
type afterSchema struct {
	stream  flight.DataStreamWriter
	dropped bool
}

func (s *afterSchema) Send(data *flight.FlightData) error {
	if !s.dropped {
		s.dropped = true
		return nil
	}
	return s.stream.Send(data)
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
