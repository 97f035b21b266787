package discover

import (
	"github.com/flightsrv/flightsrv/internal/source"
)

// File has moved to package source.
type File = source.File
