package flight

import (
	"context"
	"encoding/json"
	"errors"
	"slices"

	"github.com/apache/arrow-go/v18/arrow/flight"

	"github.com/flightsrv/flightsrv/convert"
	"github.com/flightsrv/flightsrv/internal/fault"
	"github.com/flightsrv/flightsrv/internal/server/auth"
	"github.com/flightsrv/flightsrv/internal/server/version"
	"github.com/flightsrv/flightsrv/internal/ui/suggest"
	"github.com/flightsrv/flightsrv/protocol"
)

// reply sends one result of a call, as JSON. Bytes go as they are.
type reply func(result any) error

func replyBy(send func([]byte) error) reply {
	return func(result any) (err error) {
		body, isBytes := result.([]byte)
		if !isBytes {
			if body, err = json.Marshal(result); err != nil {
				return err
			}
		}
		return send(body)
	}
}

// action is one type of DoAction. run returns the last result, and sends any earlier ones through early.
type action struct {
	name, help string
	run        func(ctx context.Context, body []byte, early reply) (any, error)
}

// withBody returns an action whose body is a B. No body stands for {}.
func withBody[B any](name, help string, run func(ctx context.Context, body B, early reply) (any, error)) action {
	return action{name, help, func(ctx context.Context, data []byte, early reply) (any, error) {
		var body B
		if len(data) > 0 {
			if err := protocol.Decode(data, &body); err != nil {
				return nil, invalid(name+" action", err)
			}
		}
		return run(ctx, body, early)
	}}
}

var errNoDataset = errors.New(`"dataset" is missing; give a dataset's name or id`)

// onDataset returns an action whose body names a dataset.
func onDataset[R any](name, help string, run func(ctx context.Context, dataset string) (R, error)) action {
	return withBody(name, help+`: {"dataset": ...}`, func(ctx context.Context, t protocol.Target, _ reply) (any, error) {
		if t.Dataset == "" {
			return nil, invalid(name+" action", errNoDataset)
		}
		callOf(ctx).note("dataset", datasetsOf(protocol.Request{Dataset: t.Dataset}))
		return run(ctx, t.Dataset)
	})
}

func (s *service) actions() []action {
	return slices.Concat([]action{
		withBody(protocol.WarmAction, `Convert files or a query on the server, unless that is cached: {"sources": [...], "name": ..., "shapes": {...}, "dtype": ..., "compression": ..., "pin": ..., "preload": ..., "progress": ...}, and keys such as "types", "stack", "decode" and "query"`, s.warm),
		onDataset(protocol.InspectAction, "Describe a dataset", s.Cache.Inspect),
		withBody(protocol.FilesAction, `List the files that a description has no room for: {"dataset": ..., "group": ..., "cursor": ...}`, s.files),
		withBody(protocol.LookupAction, `Skip an upload that was done before: {"fingerprint": ..., "name": ..., "shapes": {...}, "dtype": ..., "compression": ...}`, s.lookup),
		onDataset(protocol.RemoveAction, "Drop a name, and the dataset once nothing holds it", s.mayDelete(s.Cache.Remove)),
		onDataset(protocol.PinAction, "Keep a dataset, even without a name", s.pin),
		onDataset(protocol.UnpinAction, "Drop a dataset's pins", s.mayDelete(s.Cache.Unpin)),
		withBody(protocol.HoldAction, `Keep datasets for two minutes, whoever removes them: {"holder": UUID, "datasets": [ID, ...]}`, s.hold),
		withBody(protocol.ReleaseAction, `End a hold: {"holder": UUID, "datasets": [ID, ...]}`, s.release),
		withBody(protocol.ClassesAction, `List the classes that "encode" finds: {"datasets": [...], "column": ..., "with": [...], "stored_order": ...}`, s.classes),
		withBody(protocol.GCAction, `Delete leftovers, and evict datasets: {"max_size": BYTES, "older_than": SECONDS, "grace": SECONDS, "dry_run": ...}`, s.collect),
		withBody(protocol.VerifyAction, `Check every byte of the cache, or of one dataset: {"dataset": ..., "progress": ...}`, s.verify),
		withBody(protocol.PreloadAction, `Make a dataset's first epoch a warm one: {"dataset": ..., "progress": ...}`, s.preloadAction),
		withBody(protocol.ListAction, "Describe every dataset", s.list),
		withBody(protocol.JobsAction, `List recent jobs, or one: {"limit": ..., "job": ...}`, s.listJobs),
		withBody(protocol.CancelAction, `End a job, for all who wait on it: {"job": ...}`, s.cancel),
		{flight.CancelFlightInfoActionType, "End the job of a FlightInfo from PollFlightInfo", s.cancelFlightInfo},
		withBody(protocol.ReplicasAction, "List the URIs of the cache's servers", func(context.Context, struct{}, reply) (any, error) { return append([]string{}, s.Replicas...), nil }),
		withBody(protocol.FormatsAction, "List the source formats, and how to recognise their files", func(context.Context, struct{}, reply) (any, error) { return convert.Formats(), nil }),
		withBody(protocol.VersionAction, "Identify the server's build", func(context.Context, struct{}, reply) (any, error) { return version.Current(), nil }),
	}, s.draftActions(), s.mapActions())
}

// roleOf returns the role that an action needs. A new action needs Write until it is listed here.
func roleOf(action string) auth.Role {
	switch action {
	case protocol.InspectAction, protocol.FilesAction, protocol.ListAction, protocol.JobsAction, protocol.PreloadAction, protocol.ReplicasAction, protocol.VersionAction, protocol.FormatsAction,
		protocol.HoldAction, protocol.ReleaseAction, protocol.ClassesAction, protocol.MapAction, protocol.PiecesAction: // the last two ask again before they write
		return auth.Read
	}
	return auth.Write
}

func (s *service) files(ctx context.Context, q protocol.FileQuery, _ reply) (any, error) {
	if q.Dataset == "" {
		return nil, invalid("files action", errNoDataset)
	}
	return s.Cache.Files(ctx, q)
}

func (s *service) ListActions(_ *flight.Empty, stream flight.FlightService_ListActionsServer) error {
	for _, a := range s.actions() {
		if err := stream.Send(&flight.ActionType{Type: a.name, Description: a.help}); err != nil {
			return err
		}
	}
	return nil
}

func (s *service) DoAction(request *flight.Action, stream flight.FlightService_DoActionServer) error {
	send := replyBy(func(body []byte) error { return stream.Send(&flight.Result{Body: body}) })
	var names []string
	for _, a := range s.actions() {
		if names = append(names, a.name); a.name != request.GetType() {
			continue
		}
		c := callOf(stream.Context())
		c.method += " " + a.name
		if err := c.require(roleOf(a.name), "the action "+a.name); err != nil {
			return err
		}
		result, err := a.run(stream.Context(), request.GetBody(), send)
		if err != nil {
			return err
		}
		return send(result)
	}
	return fault.NotFound.Errorf("unknown action %.60q; %s", request.GetType(), suggest.Among(request.GetType(), "actions", names))
}
