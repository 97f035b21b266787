// Package s3 is the storage in an S3 bucket, for caches and sources.
package s3

import (
	"regexp"

	"github.com/flightsrv/flightsrv/internal/fault"
	"github.com/flightsrv/flightsrv/internal/storage"
	"github.com/flightsrv/flightsrv/internal/storage/remote"
)

var bucketName = regexp.MustCompile(`^[A-Za-z0-9][\w.-]*$`)

// Scheme returns the s3:// scheme. The credentials and the region come from the SDK's usual settings,
// and so does the endpoint if it is empty.
func Scheme(endpoint string) storage.Scheme {
	shared := newClients(endpoint)
	credentials := &remote.Credentials{Cloud: "AWS", Remedy: "set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or AWS_PROFILE", Find: shared.findCredentials, Renewals: &shared.provider}
	monitor := new(remote.Monitor)
	return storage.Scheme{
		Names:   []string{"s3", "s3a", "s3n"}, // the aliases are Hadoop's
		Outages: monitor.Outages,
		Open: func(bucket, folder string) (storage.Remote, error) {
			if !bucketName.MatchString(bucket) {
				return nil, fault.Invalid.Errorf("write s3://BUCKET/KEY; an endpoint goes in %s, and credentials in the AWS settings", fault.Setting("s3_endpoint"))
			}
			return &remote.Bucket{
				Scheme: "s3", Name: bucket, Folder: folder, Credentials: credentials, Monitor: monitor,
				Connect:   func(signed bool) (remote.Service, error) { return service{shared, bucket, signed}, nil },
				IfRefused: "the bucket's policy, which must allow s3:ListBucket too",
			}, nil
		},
	}
}

// service is a remote.Service.
type service struct {
	clients *clients
	bucket  string
	signed  bool
}
