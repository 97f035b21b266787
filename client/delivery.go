package client

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"

	"github.com/apache/arrow-go/v18/arrow/flight"

	"github.com/flightsrv/flightsrv/internal/fault"
	"github.com/flightsrv/flightsrv/internal/source"
	"github.com/flightsrv/flightsrv/internal/source/dburl"
	"github.com/flightsrv/flightsrv/internal/source/discover"
	"github.com/flightsrv/flightsrv/internal/storage"
	"github.com/flightsrv/flightsrv/internal/sys/parallel"
	"github.com/flightsrv/flightsrv/internal/ui/display"
	"github.com/flightsrv/flightsrv/internal/ui/progress"
	"github.com/flightsrv/flightsrv/protocol"
)

const chunkBytes = 1 << 20

func (w *warmCall) stage(stage protocol.Stage) *progress.Meter {
	return progress.Start(func(p protocol.Progress) {
		if w.Progress != nil {
			w.Progress(Job{State: protocol.Running, Sources: w.request.Sources, Name: w.Name, Progress: p})
		}
	}, stage, w.size)
}

// warnLocally reports a warning that arises before the server has a job.
func (w *warmCall) warnLocally(text fault.Text) {
	if w.Warn != nil {
		w.Warn(display.Message(text.Spell(spell)))
	}
	if w.Progress != nil {
		w.Progress(Job{State: protocol.Running, Sources: w.request.Sources, Name: w.Name, WarningTexts: []protocol.Text{text}})
	}
}

// announce finds and hashes the files, so that the server can tell whether it needs them.
func (w *warmCall) announce(ctx context.Context, c *Client) error {
	r := &w.request
	r.Host, _ = os.Hostname() // it only labels the sources
	var err error
	if r.Sources, err = discover.Absolute(r.Sources, ""); err != nil {
		return err
	}
	if r.Query != "" || slices.ContainsFunc(r.Sources, dburl.IsDatabase) {
		return fault.Invalid.Errorf("a database cannot be uploaded; let the server run the query")
	}
	formats, err := ask[source.Formats](ctx, c, protocol.FormatsAction, struct{}{})
	if errors.Is(err, ErrNotFound) {
		return fault.TooNew.Errorf("the server is of an older release than this client; upgrade it")
	} else if err != nil {
		return err
	}
	found, err := discover.Find(ctx, r.Sources, discover.Options{Formats: formats, Reading: r.Reading, Warn: w.warnLocally})
	if err != nil {
		return err
	}
	r.Classes = found.Classes
	for _, f := range found.Files {
		r.Files, w.size = append(r.Files, f.Announcement()), w.size+f.Size
	}
	hashing := w.stage(protocol.Hashing)
	return parallel.Each(ctx, len(r.Files), func(ctx context.Context, i int) (err error) {
		r.Files[i].SHA256, err = storage.HashFile(ctx, r.Files[i].Path, hashing.AddBytes)
		return source.Error(r.Files[i].Path, err)
	})
}

func (w *warmCall) deliver(ctx context.Context, server *replica) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	command, err := json.Marshal(w.request)
	if err != nil {
		return err
	}
	stream, err := server.DoExchange(ctx)
	if err != nil {
		return err
	}
	w.send = func() error { return unlessEnded(w.sendFiles(stream)) }
	err = stream.Send(&flight.FlightData{FlightDescriptor: &flight.FlightDescriptor{Type: flight.DescriptorCMD, Cmd: command}})
	if err := unlessEnded(err); err != nil {
		return err
	}
	return drain(stream.Recv, func(m *flight.FlightData) error { return w.take(m.AppMetadata) })
}

// unlessEnded drops the EOF that Send returns once the server has ended the call. Recv returns the cause.
func unlessEnded(err error) error {
	if errors.Is(err, io.EOF) {
		return nil
	}
	return err
}

func (w *warmCall) sendFiles(stream flight.FlightService_DoExchangeClient) error {
	uploading := w.stage(protocol.Uploading)
	for _, f := range w.request.Files {
		err := eachChunk(f, func(chunk []byte) error {
			defer uploading.AddBytes(int64(len(chunk)))
			return stream.Send(&flight.FlightData{AppMetadata: chunk})
		})
		if err != nil {
			return err
		}
	}
	return stream.CloseSend()
}

func eachChunk(f protocol.File, take func([]byte) error) error {
	file, err := os.Open(f.Path)
	if err != nil {
		return source.Error(f.Path, err)
	}
	defer file.Close()
	buffer := make([]byte, min(f.Size, chunkBytes))
	for left := f.Size; left > 0; left -= chunkBytes {
		chunk := buffer[:min(left, chunkBytes)]
		if _, err := io.ReadFull(file, chunk); err != nil {
			// Not wrapped, since an EOF would look like the server ending the call.
			return fmt.Errorf("source %q changed while it was being read (%s); try again once it is written", f.Path, err.Error())
		}
		if err := take(chunk); err != nil {
			return err
		}
	}
	return nil
}
