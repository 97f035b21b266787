package convert

import (
	"time"

	"github.com/flightsrv/flightsrv/convert/internal/format"
	"github.com/flightsrv/flightsrv/internal/source"
)

// Register adds a format, as a line in readers would. It returns what a server would send to a client.
func (c *Converter) Register(reader format.Reader) source.Formats {
	c.readers = format.NewRegistry(append(readers(), reader)...)
	return c.readers.Formats
}

// AgeFiles makes every file seem to have been written an hour ago.
func (c *Converter) AgeFiles() { c.now = func() time.Time { return time.Now().Add(time.Hour) } }
