package s3

import (
	"strings"
	"time"
)

// Location is an object, or a prefix of some.
type Location struct{ Bucket, Key string }

// Parse takes a URL that files.Locate has returned.
func Parse(objectURL string) Location {
	bucket, key, _ := strings.Cut(strings.TrimPrefix(objectURL, "s3://"), "/")
	return Location{bucket, key}
}

func (l Location) String() string { return strings.TrimSuffix("s3://"+l.Bucket+"/"+l.Key, "/") }

// Child returns the location of name in the folder l.
func (l Location) Child(name string) Location {
	return Location{l.Bucket, l.Key + name}
}

// Object is one version of an object.
type Object struct {
	Location
	Size     int64
	Modified time.Time
	ETag     string
	SHA256   string // what Upload was told; only Stat gives it
}
