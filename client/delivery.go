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

const (
	chunkBytes  = 1 << 20
	scratchName = "flightsrv-*"
)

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
	found, err := discover.Find(ctx, r.Sources, discover.Options{Formats: formats, Archives: &w.archives, Reading: r.Reading, Warn: w.warnLocally})
	if err != nil {
		return err
	}
	r.Classes, w.files = found.Classes, found.Files
	for _, f := range found.Files {
		w.size += f.Size
	}
	r.Files = make([]protocol.File, len(w.files))
	hashing := w.stage(protocol.Hashing)
	return parallel.Each(ctx, len(r.Files), func(ctx context.Context, i int) (err error) {
		r.Files[i], err = describe(ctx, w.files[i], formats, r.Reading, hashing.AddBytes)
		return err
	})
}

// describe hashes a file. It copies a member of an archive to the disk for a moment, if its bytes decide its format.
func describe(ctx context.Context, f source.File, formats source.Formats, r protocol.Reading, progress func(bytes int64)) (none protocol.File, _ error) {
	body, err := f.Open(ctx, nil)
	if err != nil {
		return none, source.Error(f.Path, err)
	}
	defer body.Close()
	var from io.Reader = body
	var copied *os.File
	if f.Member() != nil && !f.HasFixedFormat() && !f.Format.IsSample(r) {
		if copied, err = os.CreateTemp("", scratchName); err != nil {
			return none, err
		}
		defer os.Remove(copied.Name())
		defer copied.Close()
		from = io.TeeReader(body, copied)
	}
	digest, err := storage.Hash(ctx, from, progress)
	if err != nil {
		return none, source.Error(f.Path, err)
	} else if copied != nil {
		err = f.Identify(copied.Name(), formats, r)
	}
	if err != nil {
		return none, err
	}
	announced := f.Announcement()
	announced.SHA256 = digest
	return announced, nil
}

// scratchFile returns a file that has no name, so that not even a crash leaves it behind.
func scratchFile() (*os.File, error) {
	f, err := os.CreateTemp("", scratchName)
	if err != nil {
		return nil, err
	}
	return f, os.Remove(f.Name())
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
	for _, f := range w.files {
		err := eachChunk(stream.Context(), f, func(chunk []byte) error {
			defer uploading.AddBytes(int64(len(chunk)))
			return stream.Send(&flight.FlightData{AppMetadata: chunk})
		})
		if err != nil {
			return err
		}
	}
	return stream.CloseSend()
}

func eachChunk(ctx context.Context, f source.File, take func([]byte) error) error {
	file, err := f.Open(ctx, nil)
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
