package text

import (
	"os"

	"github.com/flightsrv/flightsrv/convert/internal/reading"
)

// ReadAll returns the whole text of a file, in UTF-8.
func ReadAll(path string, _ *reading.Rules) ([]byte, error) { return os.ReadFile(path) }
