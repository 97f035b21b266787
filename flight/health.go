package flight

import (
	"context"

	health "google.golang.org/grpc/health/grpc_health_v1"

	"github.com/flightsrv/flightsrv/internal/fault"
)

const flightService = "arrow.flight.protocol.FlightService"

// healthService reports only on the process. If it checked the store, one outage would fail every
// replica at once. gRPC's own health service is not used, because its watchers would block a drain.
type healthService struct {
	health.UnimplementedHealthServer
	draining context.Context
}

func (h healthService) status(service string) *health.HealthCheckResponse {
	switch {
	case service != "" && service != flightService:
		return &health.HealthCheckResponse{Status: health.HealthCheckResponse_SERVICE_UNKNOWN}
	case h.draining.Err() != nil:
		return &health.HealthCheckResponse{Status: health.HealthCheckResponse_NOT_SERVING}
	}
	return &health.HealthCheckResponse{Status: health.HealthCheckResponse_SERVING}
}

func (h healthService) Check(_ context.Context, r *health.HealthCheckRequest) (*health.HealthCheckResponse, error) {
	if reply := h.status(r.GetService()); reply.Status != health.HealthCheckResponse_SERVICE_UNKNOWN {
		return reply, nil
	}
	return nil, fault.NotFound.Errorf("there is no service %.60q; ask for %s, or for none", r.GetService(), flightService)
}

func (h healthService) List(context.Context, *health.HealthListRequest) (*health.HealthListResponse, error) {
	return &health.HealthListResponse{Statuses: map[string]*health.HealthCheckResponse{"": h.status(""), flightService: h.status(flightService)}}, nil
}

func (h healthService) Watch(r *health.HealthCheckRequest, stream health.Health_WatchServer) error {
	if err := stream.Send(h.status(r.GetService())); err != nil {
		return err
	}
	select {
	case <-stream.Context().Done():
		return stream.Context().Err()
	case <-h.draining.Done():
		return stream.Send(h.status(r.GetService()))
	}
}
