package flight

import (
	"context"
	"errors"
	"io"
	"math"

	"github.com/apache/arrow-go/v18/arrow/flight"

	"github.com/flightsrv/flightsrv/convert"
	"github.com/flightsrv/flightsrv/internal/fault"
	"github.com/flightsrv/flightsrv/internal/server/jobs"
	"github.com/flightsrv/flightsrv/protocol"
)

// DoExchange warms files that the client sends. Their job starts once they have all arrived.
func (s *service) DoExchange(stream flight.FlightService_DoExchangeServer) error {
	first, err := stream.Recv()
	if err != nil && !errors.Is(err, io.EOF) {
		return err
	}
	if first.GetFlightDescriptor().GetType() != flight.DescriptorCMD {
		return fault.Invalid.Errorf("DoExchange takes a JSON command that announces files; to upload rows, use DoPut")
	}
	var command protocol.Delivery
	if err := protocol.Decode(first.FlightDescriptor.Cmd, &command); err != nil {
		return invalid("delivery command", err)
	}
	delivery, err := s.converter.Expect(stream.Context(), command)
	if err != nil {
		return err
	}
	send := replyBy(func(body []byte) error { return stream.Send(&flight.FlightData{AppMetadata: body}) })
	needed, err := delivery.Needed(stream.Context(), warmOptions(command.Warm))
	if needed && err == nil {
		err = s.askForFiles(command.Files, delivery, send, &metadataReader{stream, first.AppMetadata})
	}
	var task *jobs.Task
	if err == nil {
		task, err = s.start(stream.Context(), command.Warm, func(ctx context.Context, o convert.Options) (protocol.Description, error) {
			defer delivery.Discard()
			return delivery.Convert(ctx, o)
		})
	}
	if err != nil {
		delivery.Discard()
		return err
	}
	description, err := follow(stream.Context(), task, command.Progress, send)
	if err != nil {
		return err
	}
	return send(description)
}

// askForFiles has the client send the files, unless they are over the limit of an upload.
func (s *service) askForFiles(announced []protocol.File, into *convert.Delivery, send reply, from io.Reader) error {
	var bytes int64
	for _, f := range announced {
		bytes += min(f.Size, math.MaxInt64-bytes)
	}
	if err := checkUpload(bytes, s.Limits.UploadBytes); err != nil {
		return err
	} else if err := send(protocol.Update{Send: true}); err != nil {
		return err
	}
	return into.Receive(from)
}

// metadataReader joins the metadata of a stream's messages, which is where pyarrow can put plain bytes.
type metadataReader struct {
	stream flight.DataStreamReader
	rest   []byte
}

func (r *metadataReader) Read(p []byte) (int, error) {
	for len(r.rest) == 0 {
		data, err := r.stream.Recv()
		if err != nil {
			return 0, err
		}
		r.rest = data.AppMetadata
	}
	n := copy(p, r.rest)
	r.rest = r.rest[n:]
	return n, nil
}
