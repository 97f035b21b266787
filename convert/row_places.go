package convert

import (
	"errors"
	"sort"
	"sync"

	"github.com/flightsrv/flightsrv/convert/internal/format"
	"github.com/flightsrv/flightsrv/internal/column/vector"
	"github.com/flightsrv/flightsrv/internal/source"
)

// place says which file some rows come from.
type place struct {
	path   string
	fileOf func(row int64) string // as in a format.Segment
}

func placeOf(s format.Segment) place { return place{s.Path, s.FileOf} }

// name adds the file to an error.
func (p place) name(err error) error {
	if named, ok := errors.AsType[format.FileError](err); ok {
		return named
	}
	if bad, ok := errors.AsType[*vector.RowError](err); ok && p.fileOf != nil {
		return source.Errorf(p.fileOf(bad.Row), "column %q: %s", bad.Column, bad.Reason)
	}
	return source.Error(p.path, err)
}

// rowPlaces traces the rows that a segment stores back to their files, for the errors that only a whole block shows.
// One goroutine reads the files while another checks the blocks.
type rowPlaces struct {
	mu   sync.Mutex
	runs []placedRun
}

type placedRun struct {
	place
	firstStored, firstInFile int64
	dropped                  []int64 // within the file
}

// begin says that the rows of s follow those stored so far.
func (r *rowPlaces) begin(s format.Segment, stored int64) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.runs = append(r.runs, placedRun{place: placeOf(s), firstStored: stored, firstInFile: s.FirstRow})
}

// drop says that a row of the latest file is left out.
func (r *rowPlaces) drop(rowInFile int64) {
	r.mu.Lock()
	defer r.mu.Unlock()
	last := &r.runs[len(r.runs)-1]
	last.dropped = append(last.dropped, rowInFile)
}

// name adds the file to an error about a stored row, and gives that row its number in the file.
func (r *rowPlaces) name(bad *vector.RowError) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	run := r.runs[sort.Search(len(r.runs), func(i int) bool { return r.runs[i].firstStored > bad.Row })-1]
	bad.Row += run.firstInFile - run.firstStored
	for _, dropped := range run.dropped {
		if dropped <= bad.Row {
			bad.Row++
		}
	}
	return run.name(bad)
}
