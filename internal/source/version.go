package source

import (
	"crypto/sha256"
	"fmt"
	"regexp"
	"strings"
	"time"

	"github.com/flightsrv/flightsrv/internal/storage"
)

var (
	// digestTag matches an ETag as S3 makes it, of the bytes or at random.
	digestTag = regexp.MustCompile(`^"?[[:xdigit:]]{32}(-\d+)?"?$`)
	// writeTag matches a generation of Cloud Storage or an ETag of Azure, which differ for each write.
	writeTag = regexp.MustCompile(`^(\d{16,}|"?0x[[:xdigit:]]{12,}"?)$`)
)

// VersionOf returns the Version of a remote file. With the file's path and size, it identifies the bytes on any machine.
// It is empty if nothing does, so the file is downloaded each time.
func VersionOf(from storage.Remote, e storage.Entry) string {
	bucket, isBucket := from.(interface{ Endpoint() string })
	if !isBucket || e.Version == "" { // the web's and the Hub's storages give only versions that identify the bytes
		return e.Version
	}
	// Stores that imitate S3 may give all files one ETag, or make it of the size and the second of the last write.
	var written int64
	if !digestTag.MatchString(e.Version) || strings.Contains(e.Version, strings.Repeat("0", 32)) {
		mayRepeat := !writeTag.MatchString(e.Version) && (e.Modified.IsZero() || time.Since(e.Modified).Abs() < 2*time.Second)
		if mayRepeat || strings.HasPrefix(e.Version, "W/") {
			return ""
		}
		written = e.Modified.Unix()
	}
	return fmt.Sprintf("%s\n%.8x", e.Version, sha256.Sum256(fmt.Append(nil, written, bucket.Endpoint())))
}

// storeVersion returns the part of a Version that its storage knows.
func storeVersion(version string) string {
	own, _, _ := strings.Cut(version, "\n")
	return own
}
