package discover

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"net/url"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

const (
	deltaLog   = "_delta_log"
	sparkLog   = "_spark_metadata"
	savedState = "state.json"
	splitList  = "dataset_dict.json"

	savedStateLog = "Hugging Face's " + savedState
)

var tableLogs = []tableLog{
	{name: "Delta", covers: mayBeParquet, nested: true, read: refuseTable(deltaLog, "",
		"a Delta table", "convert deltalake.DeltaTable(PATH).to_pyarrow_dataset() in Python, or the table's Spark DataFrame")},
	{name: "Hudi", covers: mayBeParquet, nested: true, read: refuseTable(".hoodie", "",
		"a Hudi table", "convert the table's Spark DataFrame in Python")},
	{name: "Iceberg", covers: mayBeParquet, nested: true, read: refuseTable("metadata", ".metadata.json",
		"an Iceberg table", "convert PyIceberg's table.scan().to_arrow_batch_reader() in Python, or the table's Spark DataFrame")},
	{name: "Spark's " + sparkLog, covers: isSparkPart, nested: true, read: readSparkLog},
	{name: "Databricks' commit log", covers: func(path string) bool { return transactionOf(path) != "" }, read: readCommitMarkers},
	{name: savedStateLog, covers: isArrow, read: readSavedState},
	{name: "Hugging Face's " + splitList, covers: isSavedShard, nested: true, read: readSplitList},
}

func mayBeParquet(path string) bool { return NamedFormat(path) == Parquet || filepath.Ext(path) == "" } // Trino gives no extension

func isArrow(path string) bool { return strings.HasSuffix(path, ".arrow") }

func isSavedShard(path string) bool { return isArrow(path) || filepath.Base(path) == savedState }

func isSparkPart(path string) bool { return strings.HasPrefix(filepath.Base(path), "part-") }

// refuseTable is for a log that is more than a list: it may delete single rows, or rename columns.
// The table is known by a subfolder that holds a name with the given text.
func refuseTable(subfolder, text, kind, remedy string) func(*search, string) (*liveFiles, error) {
	return func(s *search, folder string) (*liveFiles, error) {
		names, err := s.namesIn(folder+"/"+subfolder, "")
		if slices.ContainsFunc(names, func(name string) bool { return strings.Contains(name, text) }) {
			return nil, fmt.Errorf("%q is %s, whose files may hold rows that were deleted or replaced; %s", folder, kind, remedy)
		}
		return nil, err
	}
}

// decodeLog reads a log's file of JSON, if it is there.
func (s *search) decodeLog(path string, into any) error {
	data, err := s.readLog(path)
	if err != nil || data == nil {
		return err
	}
	if err := json.Unmarshal(data, into); err != nil {
		return damagedLog(path, err)
	}
	return nil
}

func damagedLog(path string, err error) error {
	return fmt.Errorf("%q tells which files are live, but cannot be read (%w); try again once it is written, or write the dataset again", path, err)
}

// readSavedState reads what save_to_disk writes. It leaves the shards of an earlier save in the folder.
func readSavedState(s *search, folder string) (*liveFiles, error) {
	var state struct {
		Files []struct{ Filename string } `json:"_data_files"`
	}
	err := s.decodeLog(folder+"/"+savedState, &state)
	if _, isOtherJSON := errors.AsType[*json.UnmarshalTypeError](err); isOtherJSON {
		return nil, nil
	} else if err != nil || state.Files == nil {
		return nil, err
	}
	live := &liveFiles{listed: make(map[string]bool)}
	for _, f := range state.Files {
		live.listed[f.Filename] = true
	}
	return live, nil
}

// readSplitList reads the list of a saved DatasetDict, which may lie beside the splits of an earlier save.
func readSplitList(s *search, folder string) (*liveFiles, error) {
	var saved struct{ Splits []string }
	if err := s.decodeLog(folder+"/"+splitList, &saved); err != nil || saved.Splits == nil {
		return nil, err
	}
	s.savedSplits[folder] = true
	live := &liveFiles{listed: make(map[string]bool), alsoIn: func(path string) bool { return slices.Contains(saved.Splits, Parent(path)) }}
	for _, split := range saved.Splits {
		live.listed[split+"/"+savedState] = true
	}
	return live, nil
}

var transaction = regexp.MustCompile(`^part-.*-tid-(\d+)-`)

// transactionOf returns the id in the name of a file that Databricks wrote, or "".
func transactionOf(path string) string {
	if match := transaction.FindStringSubmatch(filepath.Base(path)); match != nil {
		return match[1]
	}
	return ""
}

// readCommitMarkers reads Databricks' markers. A write leaves _started_ID, and when it succeeds
// _committed_ID, which lists the files that it added and removed. Old markers are cleared away.
func readCommitMarkers(s *search, folder string) (*liveFiles, error) {
	names, err := s.namesIn(folder, "_")
	if err != nil {
		return nil, err
	}
	added, removed, marked := make(map[string]bool), make(map[string]bool), make(map[string]bool)
	for _, name := range names {
		if id, isStart := strings.CutPrefix(name, "_started_"); isStart {
			marked[id] = true
		} else if id, isCommit := strings.CutPrefix(name, "_committed_"); isCommit {
			var commit struct{ Added, Removed []string }
			if err := s.decodeLog(folder+"/"+name, &commit); err != nil {
				return nil, err
			}
			marked[id] = true
			for _, file := range commit.Added {
				added[file] = true
			}
			for _, file := range commit.Removed {
				removed[file] = true
			}
		}
	}
	// A vacuum may delete a marker that removed a file, with the file. So none is listed as one that must exist.
	return &liveFiles{alsoIn: func(name string) bool { return !removed[name] && (added[name] || !marked[transactionOf(name)]) }}, nil
}

// readSparkLog reads the log of a streaming sink. It has a file for each batch, named by its
// number; one named N.compact stands for all the batches up to N.
func readSparkLog(s *search, folder string) (*liveFiles, error) {
	names, err := s.namesIn(folder+"/"+sparkLog, "")
	if err != nil || len(names) == 0 {
		return nil, err
	}
	first, last, compacted := 0, -1, ""
	for _, name := range names {
		number, isCompact := strings.CutSuffix(name, ".compact")
		if n, err := strconv.Atoi(number); err == nil {
			if last = max(last, n); isCompact && n >= first {
				first, compacted = n, ".compact"
			}
		}
	}
	live := &liveFiles{listed: make(map[string]bool)}
	for n, suffix := first, compacted; n <= last; n, suffix = n+1, "" {
		path := fmt.Sprintf("%s/%s/%d%s", folder, sparkLog, n, suffix)
		data, err := s.readLog(path)
		if err != nil {
			return nil, err
		}
		if err := addSparkBatch(live.listed, data); err != nil {
			return nil, damagedLog(path, err)
		}
	}
	return live, nil
}

func addSparkBatch(listed map[string]bool, data []byte) error {
	version, entries, _ := bytes.Cut(data, []byte("\n"))
	if string(version) != "v1" {
		return errors.New("it is missing, or does not start with v1")
	}
	for line := range bytes.Lines(entries) {
		var entry struct{ Path, Action string }
		if err := json.Unmarshal(line, &entry); err != nil {
			return err
		}
		uri, err := url.PathUnescape(entry.Path)
		if err != nil {
			return err
		}
		// The URI is absolute, and the folder may have moved since. Only its key=value folders are kept.
		if path := strings.TrimPrefix(uri, Table(uri)+"/"); entry.Action == "add" {
			listed[path] = true
		} else {
			delete(listed, path)
		}
	}
	return nil
}
