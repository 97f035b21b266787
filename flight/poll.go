package flight

import (
	"context"
	"encoding/json"
	"errors"
	"time"

	"github.com/apache/arrow-go/v18/arrow/flight"
	"google.golang.org/protobuf/proto"

	"github.com/flightsrv/flightsrv/internal/fault"
	"github.com/flightsrv/flightsrv/internal/server/auth"
	"github.com/flightsrv/flightsrv/internal/server/jobs"
	"github.com/flightsrv/flightsrv/protocol"
)

const (
	maxPollWait        = 5 * time.Second // so that a quiet job neither trips a proxy's timeout nor holds up a drain
	recordPollInterval = 500 * time.Millisecond
)

// PollFlightInfo starts a job or follows one. Any other descriptor is complete at once.
func (s *service) PollFlightInfo(ctx context.Context, d *flight.FlightDescriptor) (*flight.PollInfo, error) {
	var keys map[string]json.RawMessage
	_ = json.Unmarshal(d.GetCmd(), &keys) // GetFlightInfo says what is wrong
	switch {
	case keys["sources"] != nil:
		var w protocol.Warm
		if err := callOf(ctx).require(auth.Write, "a conversion"); err != nil {
			return nil, err
		}
		if err := protocol.Decode(d.Cmd, &w); err != nil {
			return nil, invalid("warm command", err)
		}
		t, err := s.startFiles(ctx, w)
		if err != nil {
			return nil, err
		}
		status, err := t.First(ctx)
		if err != nil {
			return nil, err
		}
		return s.pollInfo(ctx, d, status, t)
	case keys["job"] != nil:
		var target protocol.Poll
		if err := protocol.Decode(d.Cmd, &target); err != nil {
			return nil, invalid("poll command", err)
		}
		status, t, err := s.findJob(ctx, target.Job)
		if err == nil && target.Wait && status.State == protocol.Running {
			status, err = s.awaitChange(ctx, status, t)
		}
		if err != nil {
			return nil, err
		}
		return s.pollInfo(ctx, d, status, t)
	}
	info, err := s.GetFlightInfo(ctx, d)
	return &flight.PollInfo{Info: info, Progress: new(1.0)}, err
}

func (s *service) awaitChange(ctx context.Context, seen protocol.Job, t *jobs.Task) (status protocol.Job, err error) {
	if t == nil { // another process runs it, and keeps its record fresh
		select {
		case <-ctx.Done():
			return seen, ctx.Err()
		case <-time.After(recordPollInterval):
		}
		status, _, err = s.findJob(ctx, seen.ID)
		return status, err
	}
	wait, cancel := context.WithTimeout(ctx, maxPollWait)
	defer cancel()
	if status, err = t.Next(wait, seen); errors.Is(err, context.DeadlineExceeded) {
		return seen, ctx.Err()
	}
	return status, err
}

func (s *service) pollInfo(ctx context.Context, d *flight.FlightDescriptor, status protocol.Job, t *jobs.Task) (*flight.PollInfo, error) {
	switch status.State {
	case protocol.Done:
		prepared, err := s.loader.Plan(ctx, storedOrder(status.Dataset))
		if err != nil {
			return nil, err
		}
		info, err := s.flightInfo(ctx, pathOf(status.Dataset), prepared, &status)
		return &flight.PollInfo{Info: info, Progress: new(1.0)}, err
	case protocol.Running:
		next := protocol.Poll{Job: status.ID, Wait: true}
		if t != nil {
			next.Job = t.Handle()
		}
		return running(d, status, next)
	}
	if t != nil {
		_, err := t.Result(ctx)
		return nil, err
	}
	return nil, fault.Canceled.Errorf("job %s is %s: %s", status.ID, status.State, status.Error)
}

func running(d *flight.FlightDescriptor, status protocol.Job, next protocol.Poll) (*flight.PollInfo, error) {
	metadata, err := json.Marshal(protocol.InfoMetadata{Job: &status})
	command, commandErr := json.Marshal(next)
	info := &flight.PollInfo{
		Info:             &flight.FlightInfo{FlightDescriptor: d, TotalRecords: -1, TotalBytes: -1, AppMetadata: metadata},
		FlightDescriptor: &flight.FlightDescriptor{Type: flight.DescriptorCMD, Cmd: command},
	}
	if p := status.Progress; p.Total > 0 {
		info.Progress = new(float64(p.Done) / float64(p.Total))
	}
	return info, errors.Join(err, commandErr)
}

func (s *service) cancelFlightInfo(ctx context.Context, body []byte, _ reply) (any, error) {
	var request flight.CancelFlightInfoRequest
	var metadata protocol.InfoMetadata
	if proto.Unmarshal(body, &request) != nil || json.Unmarshal(request.GetInfo().GetAppMetadata(), &metadata) != nil {
		return nil, fault.Invalid.Errorf("the body is not a CancelFlightInfoRequest with a FlightInfo of this server")
	}
	result := &flight.CancelFlightInfoResult{Status: flight.CancelStatusNotCancellable}
	if metadata.Job != nil {
		status, err := s.cancelJob(ctx, metadata.Job.ID)
		if err != nil {
			return nil, err
		} else if status.State == protocol.Canceled {
			result.Status = flight.CancelStatusCancelled
		}
	}
	return proto.Marshal(result)
}
