// Package sql recognizes SQLite files. Their rows come from a query, which package database runs.
package sql

import (
	"context"
	"errors"

	"github.com/flightsrv/flightsrv/convert/internal/format"
	"github.com/flightsrv/flightsrv/internal/source"
)

// Reader returns the reader of SQLite files. Its survey is reached only if no query can run.
func Reader() format.Reader {
	return format.Reader{
		Format: source.Format{Name: "sqlite", Kind: source.Database, Magics: [][]byte{[]byte("SQLite format 3\x00")}},
		Survey: func(context.Context, source.File, format.Surveyor) (*format.Survey, error) {
			return nil, errors.New("it is a SQLite database, which must be the only source, and a file on the machine that converts it")
		},
	}
}
