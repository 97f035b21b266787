package flight

import (
	"context"
	"encoding/json"

	"github.com/apache/arrow-go/v18/arrow/flight"
	"github.com/google/uuid"

	"github.com/flightsrv/flightsrv/convert"
	"github.com/flightsrv/flightsrv/internal/fault"
	"github.com/flightsrv/flightsrv/protocol"
)

type action struct {
	name, help string
	run        func(ctx context.Context, body []byte) (protocol.Description, error)
}

func (s *service) actions() []action {
	return []action{
		{protocol.WarmAction, `Convert files on the server, unless they are cached: {"sources": [...], "name": ..., "shapes": {...}, "dtype": ...}`, s.warm},
		{protocol.InspectAction, `Describe a dataset: {"dataset": ...}`, s.inspect},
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
		description, err := a.run(stream.Context(), request.GetBody())
		if err != nil {
			return err
		}
		body, err := json.Marshal(description)
		if err != nil {
			return err
		}
		return stream.Send(&flight.Result{Body: body})
	}
	return fault.Invalid.Errorf("unknown action %.60q; ListActions shows those there are", request.GetType())
}

func (s *service) warm(ctx context.Context, body []byte) (d protocol.Description, err error) {
	var w protocol.Warm
	if err := protocol.Decode(body, &w); err != nil {
		return d, invalid("warm action", err)
	}
	log := s.Log.With("job", uuid.NewString())
	log.Info("warming", "sources", w.Sources)
	d, err = s.converter.Files(ctx, w.Sources, convert.Options{Name: w.Name, Shapes: w.Shapes, DType: w.DType, Roots: &s.Roots})
	if err != nil {
		log.Info("not warmed", "error", err)
	} else {
		log.Info("warmed", "name", d.Name, "id", d.ID, "cached", d.Cached)
	}
	return d, err
}

func (s *service) inspect(_ context.Context, body []byte) (d protocol.Description, err error) {
	var i protocol.Inspect
	if err := protocol.Decode(body, &i); err != nil {
		return d, invalid("inspect action", err)
	}
	if i.Dataset == "" {
		return d, fault.Invalid.Errorf(`inspect action: "dataset" is missing; give a dataset's name or id`)
	}
	return s.Cache.Inspect(i.Dataset)
}
