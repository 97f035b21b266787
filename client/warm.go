package client

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"net/url"
	"path/filepath"
	"slices"
	"unicode/utf8"

	"github.com/flightsrv/flightsrv/internal/source"
	"github.com/flightsrv/flightsrv/internal/source/archive"
	"github.com/flightsrv/flightsrv/internal/ui/display"
	"github.com/flightsrv/flightsrv/protocol"
)

const maxRestarts = 3 // so that a job which kills its server is not asked for without end

// WarmOptions steer Warm. The zero value is ready to use.
type WarmOptions struct {
	Name         string           // the default comes from the first source
	OptionalName bool             // a default name that is taken leaves the dataset unnamed, and is no error
	Force        bool             // move the name even to an empty dataset, or to other types
	Shapes       map[string]Shape // of one row, by column
	DType        string           // the type that all floats are cast to, such as "float32"
	Compression  string           // "zstd" trades speed for space
	Reading      Reading          // for a source that is not an ordinary one, and for a query
	Pin          bool             // pin the dataset, with a pin that moves when its name does
	Preload      bool             // read it into the server's memory, so that the first epoch is a warm one
	Upload       bool             // the sources are on this machine; send them unless the server has converted them

	// Progress is called whenever the job changes. While files are hashed and sent, its ID is empty.
	Progress func(Job)
	// Warn gets each warning, such as of files that are left out. Neither function is called concurrently.
	Warn func(message string)
}

// Warm has the server convert files, folders and globs, or a query, into one dataset, or find that done. It
// waits for the job, which goes on if ctx ends first; Cancel ends it.
func (c *Client) Warm(ctx context.Context, sources []string, o WarmOptions) (Description, error) {
	w := &warmCall{WarmOptions: o, request: protocol.Delivery{Warm: protocol.Warm{
		Sources: sources, Name: o.Name, OptionalName: o.OptionalName, Force: o.Force, Shapes: o.Shapes, DType: o.DType, Compression: o.Compression,
		Reading: o.Reading, Pin: o.Pin, Preload: o.Preload, Progress: true,
	}}}
	w.archives.Scratch = scratchFile
	defer w.archives.Close()
	attempt := func(server *replica) error { return w.deliver(ctx, server) }
	if !o.Upload {
		w.request.Sources = encodable(sources)
		attempt = func(server *replica) error { return server.act(ctx, protocol.WarmAction, w.request.Warm, w.take) }
	} else if err := w.announce(ctx, c); err != nil {
		return Description{}, translate(ctx, err)
	}
	var jobErr error // kept from the retry loop, which would run the job again on each replica
	restarts := 0
	err := c.retry(ctx, func(server *replica) (bool, error) {
		w.answered = false
		err := translate(ctx, attempt(server))
		if w.answered && !errors.Is(err, ErrUnavailable) {
			jobErr, err = err, nil
		} else if w.answered {
			restarts++
		}
		return w.answered && restarts <= maxRestarts, err
	})
	err = cmp.Or(err, jobErr)
	if err == nil && w.result.ID == "" {
		err = errNoResult
	}
	return w.result, err
}

// encodable turns paths that are not UTF-8, which JSON would mangle, into file: URLs.
func encodable(sources []string) []string {
	sources = slices.Clone(sources)
	for i, path := range sources {
		if filepath.IsAbs(path) && !utf8.ValidString(path) {
			sources[i] = (&url.URL{Scheme: "file", Path: path}).String()
		}
	}
	return sources
}

// warmCall is one call of Warm.
type warmCall struct {
	WarmOptions
	request  protocol.Delivery
	files    []source.File // to deliver
	archives archive.Set   // that hold some of the files
	size     int64         // of the files
	send     func() error  // sends their bytes
	answered bool
	warned   int
	result   Description
}

func (w *warmCall) take(data []byte) error {
	var reply struct {
		protocol.Update
		ID string `json:"id"` // only a description has one
	}
	if err := json.Unmarshal(data, &reply); err != nil {
		return err
	}
	w.answered = true
	switch {
	case reply.ID != "":
		return json.Unmarshal(data, &w.result)
	case reply.Send && w.send != nil:
		return w.send()
	case reply.Job == nil: // an update of a later release
		return nil
	}
	for ; w.Warn != nil && w.warned < len(reply.Job.WarningTexts); w.warned++ {
		w.Warn(display.Message(reply.Job.WarningTexts[w.warned].Spell(spell)))
	}
	if w.Progress != nil {
		w.Progress(*reply.Job)
	}
	return nil
}
