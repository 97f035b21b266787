package discover

import (
	"os"
	"path/filepath"
	"strings"

	"github.com/flightsrv/flightsrv/internal/source/dburl"
)

// These have moved to package dburl.
var (
	IsDatabase     = dburl.IsPostgres
	TakesQuery     = dburl.IsDatabase
	Connection     = dburl.ConnectionName
	ConnectionURL  = dburl.ForDriver
	Redact         = dburl.Redact
	ErrDatabaseURL = dburl.ErrInvalid
)

func sqlitePath(source, base string) string {
	path, isURL := strings.CutPrefix(source, "sqlite:")
	if !isURL {
		return source
	}
	path = strings.TrimPrefix(path, "//")
	if relative := strings.TrimPrefix(path, "/"); !filepath.IsAbs(relative) {
		if _, err := os.Stat(filepath.Join(base, relative)); err == nil {
			return relative
		}
	}
	return path
}
