package shapeinfer

import (
	"encoding/json"
	"errors"

	"github.com/flightsrv/flightsrv/schema"
)

// storedSeen is the JSON form of a seen. It leaves out the dimensions that no row has shown.
type storedSeen struct {
	Dims       []schema.Histogram `json:"dims,omitzero"`
	Nulls      int64              `json:"nulls,omitzero"`
	InnerNulls int64              `json:"inner_nulls,omitzero"`
	Jagged     bool               `json:"jagged,omitzero"`
}

// MarshalJSON lets a summary be merged in another process, or years later.
func (s Summary) MarshalJSON() ([]byte, error) {
	fields := make(map[string]storedSeen, len(s.fields))
	for key, o := range s.fields {
		stored := storedSeen{Nulls: o.nulls, InnerNulls: o.innerNulls, Jagged: o.jagged}
		for d, e := range o.dims {
			if e.shown {
				stored.Dims = append(stored.Dims, e.histogram(d))
			}
		}
		fields[key] = stored
	}
	return json.Marshal(fields)
}

// UnmarshalJSON undoes MarshalJSON.
func (s *Summary) UnmarshalJSON(data []byte) error {
	var fields map[string]storedSeen
	if err := json.Unmarshal(data, &fields); err != nil {
		return err
	}
	s.fields = make(map[string]seen, len(fields))
	for key, stored := range fields {
		o := seen{nulls: stored.Nulls, innerNulls: stored.InnerNulls, jagged: stored.Jagged}
		for _, h := range stored.Dims {
			if h.Dim < 0 || h.Dim >= schema.MaxDepth || h.Min < 0 || h.Min > h.Max {
				return errNoSummary
			}
			o.dims = append(o.dims, make([]extent, max(0, h.Dim+1-len(o.dims)))...)
			if o.dims[h.Dim] = newExtent(h.Min, h.Max, h.Sum); len(h.Counts) != len(o.dims[h.Dim].counts) {
				return errNoSummary
			}
			o.dims[h.Dim].counts = h.Counts
		}
		s.fields[key] = o
	}
	return nil
}

var errNoSummary = errors.New("a summary's histogram does not fit its range")
