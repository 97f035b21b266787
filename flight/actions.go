package flight

import (
	"context"
	"encoding/json"
	"errors"

	"github.com/apache/arrow-go/v18/arrow/flight"
	"github.com/google/uuid"

	"github.com/flightsrv/flightsrv/convert"
	"github.com/flightsrv/flightsrv/internal/fault"
	"github.com/flightsrv/flightsrv/protocol"
)

type action struct {
	name, help string
	run        func(ctx context.Context, body []byte) (any, error)
}

func (s *service) actions() []action {
	return []action{
		{protocol.WarmAction, `Convert files on the server, unless they are cached: {"sources": [...], "name": ..., "shapes": {...}, "dtype": ...}`, s.warm},
		{protocol.InspectAction, `Describe a dataset: {"dataset": ...}`, s.inspect},
		{protocol.LookupAction, `Stand in for an upload that was done before: {"fingerprint": ..., "name": ..., "shapes": {...}, "dtype": ...}`, s.lookup},
		{protocol.RemoveAction, `Drop a name, and the dataset once nothing holds it: {"dataset": ...}`, s.remove},
	}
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
	for _, a := range s.actions() {
		if a.name != request.GetType() {
			continue
		}
		result, err := a.run(stream.Context(), request.GetBody())
		if err != nil {
			return err
		}
		body, err := json.Marshal(result)
		if err != nil {
			return err
		}
		return stream.Send(&flight.Result{Body: body})
	}
	return fault.Invalid.Errorf("unknown action %.60q; ListActions shows those there are", request.GetType())
}

func (s *service) warm(ctx context.Context, body []byte) (any, error) {
	var w protocol.Warm
	if err := protocol.Decode(body, &w); err != nil {
		return nil, invalid("warm action", err)
	}
	log := s.Log.With("job", uuid.NewString())
	log.Info("warming", "sources", w.Sources)
	d, err := s.converter.Files(ctx, w.Sources, convert.Options{Name: w.Name, Shapes: w.Shapes, DType: w.DType, Roots: &s.Roots})
	if err != nil {
		log.Info("not warmed", "error", err)
	} else {
		log.Info("warmed", "name", d.Name, "id", d.ID, "cached", d.Cached)
	}
	return d, err
}

func (s *service) lookup(_ context.Context, body []byte) (any, error) {
	var u protocol.Upload
	if err := protocol.Decode(body, &u); err != nil {
		return nil, invalid("lookup action", err)
	}
	return s.converter.Lookup(uploadOptions(u))
}

func (s *service) inspect(_ context.Context, body []byte) (any, error) {
	dataset, err := target(body)
	if err != nil {
		return nil, invalid("inspect action", err)
	}
	return s.Cache.Inspect(dataset)
}

func (s *service) remove(_ context.Context, body []byte) (any, error) {
	dataset, err := target(body)
	if err != nil {
		return nil, invalid("rm action", err)
	}
	defer s.loader.UnmapDeleted()
	return s.Cache.Remove(dataset)
}

func target(body []byte) (string, error) {
	var t protocol.Target
	if err := protocol.Decode(body, &t); err != nil || t.Dataset != "" {
		return t.Dataset, err
	}
	return "", errors.New(`"dataset" is missing; give a dataset's name or id`)
}
