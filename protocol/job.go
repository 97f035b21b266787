package protocol

import "time"

// Warm asks for a job that converts files. It is the body of the warm action, and a command of
// PollFlightInfo.
type Warm struct {
	Sources      []string         `json:"sources"` // files, folders and globs, or one database
	Name         string           `json:"name,omitzero"`
	OptionalName bool             `json:"optional_name,omitzero"` // do without a default name that is taken
	Force        bool             `json:"force,omitzero"`         // move the name even to an empty dataset, or to other types
	Shapes       map[string]Shape `json:"shapes,omitzero"`
	DType        string           `json:"dtype,omitzero"`
	Compression  string           `json:"compression,omitzero"` // "zstd", or "none" as by default
	Pin          bool             `json:"pin,omitzero"`
	Preload      bool             `json:"preload,omitzero"`  // read the dataset into the server's memory
	Progress     bool             `json:"progress,omitzero"` // send Updates before the Description
	Reading
}

// Delivery is the command of a DoExchange, which warms files that only the client has.
//
// If the server needs their bytes, it asks with an Update. The client then sends them all, one
// file after another, as the metadata of any number of messages.
type Delivery struct {
	Warm
	Host  string `json:"host,omitzero"`
	Files []File `json:"files"` // what the sources stand for, in row order

	Classes []string `json:"classes,omitzero"` // the class folders of all the splits, if the files have Placements
}

// File announces one file of a Delivery.
type File struct {
	Path   string `json:"path"`
	Format string `json:"format"` // parquet, arrow, csv, tsv, jsonl, npy, npz, tar, image, audio, video, text, bytes, petastorm, coco, yolo or yolo_names
	Size   int64  `json:"size"`
	SHA256 string `json:"sha256"`
	Placement
	Link
}

// Link ties a table to the files that its rows name.
type Link struct {
	Folders []Folder `json:"folders,omitzero"` // of a table
	Named   bool     `json:"named,omitzero"`   // the file lies in such a folder, and is read only if a row names it
}

// Folder holds the files that a column names.
type Folder struct {
	Column string `json:"column"`
	Path   string `json:"path"` // how the paths of its files begin, without the last slash
}

// Placement is what a file's path says of its rows. A client that has picked one split announces it,
// since the server cannot see the other splits. Otherwise the server works it out.
type Placement struct {
	Split  string `json:"split,omitzero"`
	Class  string `json:"class,omitzero"`
	Column string `json:"column,omitzero"` // if the file is one of a pair, such as an image and its mask
}

// Update is a reply that precedes the result. Just one of its fields is set.
type Update struct {
	Job      *Job      `json:"job,omitzero"`
	Send     bool      `json:"send,omitzero"`     // the server waits for a Delivery's bytes
	Progress *Progress `json:"progress,omitzero"` // of a call that is no job
	Warning  string    `json:"warning,omitzero"`  // likewise
}

// JobState says whether a job has ended, and how.
type JobState string

// The states.
const (
	Running  JobState = "running"
	Done     JobState = "done"
	Failed   JobState = "failed"
	Canceled JobState = "canceled"
	Lost     JobState = "lost" // its server stopped or died
)

// Job is a conversion that a server runs, or ran.
type Job struct {
	ID       string    `json:"id"` // a UUID
	State    JobState  `json:"state"`
	Sources  []string  `json:"sources"` // the first few
	Name     string    `json:"name,omitzero"`
	Started  time.Time `json:"started"`
	Ended    time.Time `json:"ended,omitzero"`
	Progress Progress  `json:"progress,omitzero"`
	Warnings []string  `json:"warnings,omitzero"` // the first few
	Dataset  string    `json:"dataset,omitzero"`  // the id, once it is done
	Cached   bool      `json:"cached,omitzero"`
	Error    string    `json:"error,omitzero"`

	// Warnings and Error again, as data.
	WarningTexts []Text   `json:"warning_texts,omitzero"`
	Failure      *Failure `json:"failure,omitzero"`
}

// Stage is a step of a job. Each goes through some bytes once.
type Stage string

// The stages, in order. A source that is already cached is only hashed.
const (
	Querying   Stage = "querying" // in place of hashing; its total is not known
	Hashing    Stage = "hashing"
	Uploading  Stage = "uploading"
	Scanning   Stage = "scanning"
	Converting Stage = "converting"
	Preloading Stage = "preloading"

	Verifying Stage = "verifying" // the only stage of a verification
)

// Progress says how far a stage has come. A stage may start over.
type Progress struct {
	Stage Stage `json:"stage"`
	Rows  int64 `json:"rows,omitzero"` // counted only while querying and converting
	Done  int64 `json:"done"`          // bytes
	Total int64 `json:"total"`
}

// JobQuery is the body of the jobs action.
type JobQuery struct {
	Job   string `json:"job,omitzero"`   // only this one
	Limit int    `json:"limit,omitzero"` // the newest so many; default 20
}

// JobTarget is the body of the cancel action.
type JobTarget struct {
	Job string `json:"job"`
}

// Poll is the command by which PollFlightInfo follows a job.
type Poll struct {
	Job  string `json:"job"`
	Wait bool   `json:"wait,omitzero"` // answer only when the job has changed
}
