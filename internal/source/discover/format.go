package discover

import (
	"cmp"
	"errors"
	"io"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/flightsrv/flightsrv/protocol"
)

// Format is a kind of file.
type Format string

// The formats.
const (
	Parquet   Format = "parquet"
	Arrow     Format = "arrow"
	CSV       Format = "csv"
	TSV       Format = "tsv"
	JSON      Format = "jsonl" // or an array of objects
	NPY       Format = "npy"
	NPZ       Format = "npz"
	Tar       Format = "tar" // a WebDataset
	Image     Format = "image"
	Audio     Format = "audio"
	Video     Format = "video"
	Text      Format = "text" // a .txt file, if each file is one row
	SQLite    Format = "sqlite"
	Petastorm Format = "petastorm" // the schema of the Parquet files around it
)

var extensions = map[string]Format{
	".parquet": Parquet, ".pq": Parquet, ".parq": Parquet,
	".arrow": Arrow, ".arrows": Arrow, ".feather": Arrow, ".ipc": Arrow,
	".csv": CSV, ".psv": CSV, ".tsv": TSV, ".tab": TSV,
	".jsonl": JSON, ".ndjson": JSON, ".json": JSON,
	".npy": NPY, ".npz": NPZ, ".tar": Tar, ".tgz": Tar,
	".jpg": Image, ".jpeg": Image, ".jfif": Image, ".png": Image, ".gif": Image, ".bmp": Image, ".tif": Image, ".tiff": Image, ".webp": Image,
	".wav": Audio, ".flac": Audio, ".mp3": Audio, ".ogg": Audio, ".opus": Audio, ".m4a": Audio,
	".mp4": Video, ".mkv": Video, ".webm": Video, ".mov": Video, ".avi": Video,
}

var magics = map[string]Format{
	"PAR1\x15":            Parquet, // a text file may start with PAR1
	"ARROW1\x00\x00":      Arrow,
	"\xff\xff\xff\xff":    Arrow, // a stream
	"\x93NUMPY":           NPY,
	"SQLite format 3\x00": SQLite,
}

// Known reports whether f is one of the formats.
func (f Format) Known() bool {
	return f == SQLite || f == Text || f == Petastorm || slices.Contains(slices.Collect(maps.Values(extensions)), f)
}

// IsText reports whether f is CSV, TSV or JSON.
func (f Format) IsText() bool { return f == CSV || f == TSV || f == JSON }

// TextFormat returns the format that a user's word for one stands for.
func TextFormat(word string) Format { return cmp.Or(extensions["."+word], Format(word)) }

// IsTable reports whether f is a format of tables with named columns.
func (f Format) IsTable() bool { return f.IsText() || f == Parquet || f == Arrow }

// IsSample reports whether a file of this format is one row, or a cell of one.
func (f Format) IsSample(r protocol.Reading) bool {
	return f == Image || f == Audio || f == Video || (IsPerFile(r) && (f == NPY || f == NPZ || f == Text))
}

// IsPerFile reports whether the user has asked for a row for each file.
func IsPerFile(r protocol.Reading) bool { return r.PerFile != nil && *r.PerFile }

// isSample is IsSample for a file that has not been opened.
func (s *search) isSample(path string) bool { return sampleFormat(path, s.Reading) != "" }

// sampleFormat returns the format of a file whose name shows it to be a sample, or "".
func sampleFormat(path string, r protocol.Reading) Format {
	format := NamedFormat(path)
	if strings.EqualFold(filepath.Ext(path), ".txt") && r.Format == "" {
		format = Text
	}
	if !format.IsSample(r) {
		return ""
	}
	return format
}

// NamedFormat returns what a file's name says, or "". Text and tars may be compressed.
func NamedFormat(path string) Format {
	name := strings.ToLower(filepath.Base(path))
	if name == schemaFile {
		return Petastorm
	}
	if last := filepath.Ext(name); slices.Contains([]string{".gz", ".gzip", ".zst", ".zstd"}, last) {
		if inner := extensions[filepath.Ext(strings.TrimSuffix(name, last))]; inner.IsText() || inner == Tar {
			return inner
		}
	}
	return extensions[filepath.Ext(name)]
}

// formatOf trusts a file's first bytes over its name.
func formatOf(path, local string, r protocol.Reading) (Format, error) {
	named, text := NamedFormat(path), TextFormat(r.Format)
	if sample := sampleFormat(path, r); sample != "" || named == Petastorm {
		return cmp.Or(sample, named), nil
	}
	f, err := os.Open(local)
	if err != nil {
		return "", err
	}
	defer f.Close()
	head, err := io.ReadAll(io.LimitReader(f, 16))
	if err != nil {
		return "", err
	}
	for magic, format := range magics {
		if strings.HasPrefix(string(head), magic) {
			return format, nil
		}
	}
	switch {
	case named != "" && !named.IsText():
		return named, nil
	case text != "" || named != "":
		return cmp.Or(text, named), nil
	case strings.HasPrefix(string(head), "PAR1"), strings.HasPrefix(string(head), "PARE"), len(head) == 0:
		return Parquet, nil // its reader says that it is encrypted, or empty
	}
	remedy := "leave it out with --exclude, or if it is a table in text, pass --format csv, tsv or json"
	if strings.EqualFold(filepath.Ext(path), ".txt") {
		remedy += "; to make each text file one row, pass --per-file"
	}
	return "", errors.New("its format is not known; " + remedy)
}
