package convert

import (
	"github.com/flightsrv/flightsrv/convert/internal/format"
	"github.com/flightsrv/flightsrv/internal/source"
)

// Register adds a format, as a line in readers would. It returns what a server would send to a client.
func (c *Converter) Register(reader format.Reader) source.Formats {
	c.readers = format.NewRegistry(append(readers(), reader)...)
	return c.readers.Formats
}
