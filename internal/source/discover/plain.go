package discover

import (
	"slices"

	"github.com/flightsrv/flightsrv/internal/fault"
	"github.com/flightsrv/flightsrv/internal/source"
)

// checkPlainText fails if reading text files by their lines may not be what the user means: beside other files they
// may be notes or captions, and in several folders those may be their classes.
func (s *search) checkPlainText(files []source.File) error {
	isPlain := func(f source.File) bool {
		return f.Format.Name == source.PlainText || (f.Format.Name == "" && f.Size > 0 && s.Formats.ByWeakExtension(f.Path).Name != "") // a remote file is not identified yet
	}
	first := slices.IndexFunc(files, isPlain)
	if first < 0 || s.Reading.Format != "" {
		return nil
	}
	path, perFile := files[first].Path, fault.Option("per_file", true)
	folders := make(map[string]string) // by split
	for _, f := range files {
		_, folder := source.Keys(f.Folder())
		switch other, isSeen := folders[f.Split()]; {
		case f.Format.IsSample(s.Reading):
			return source.Errorf(path, "it is text beside %q; leave it out with %s; to make each text file one row, pass %s; for YOLO's labels, pass %s",
				f.Path, fault.Option("exclude"), perFile, fault.Option("format", "yolo"))
		case !isPlain(f) && f.Size > 0:
			return source.Errorf(path, "it may be a note beside %q; leave it out with %s, or if all the files have one format, pass %s", f.Path, fault.Option("exclude"), fault.Option("format"))
		case isSeen && other != folder && len(s.Reading.Files) == 0:
			return source.Errorf(path, "the text files lie in several folders, which may be classes; pass %s for a row for each file with its label, %s for a row for each line, or %s for tables",
				perFile, fault.Option("format", "text"), fault.Option("format", "csv"))
		}
		folders[f.Split()] = folder
	}
	return nil
}
