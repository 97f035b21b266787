package s3

import (
	"context"
	"io"
	"net/url"
	"os"
	"regexp"
	"strings"

	"github.com/flightsrv/flightsrv/internal/fault"
	"github.com/flightsrv/flightsrv/internal/storage"
	"github.com/flightsrv/flightsrv/internal/sys/parallel"
)

var bucketName = regexp.MustCompile(`^[A-Za-z0-9][\w.-]*$`)

// Scheme returns the s3:// scheme.
func Scheme(endpoint string) storage.Scheme {
	client := New(endpoint)
	return storage.Scheme{
		Names: []string{"s3", "s3a", "s3n"}, // the aliases are Hadoop's
		Open: func(bucket, folder string) (storage.Remote, error) {
			if !bucketName.MatchString(bucket) {
				return nil, fault.Invalid.Errorf("write s3://BUCKET/KEY; an endpoint goes in %s, and credentials in the AWS settings", fault.Setting("s3_endpoint"))
			}
			return prefix{client, Location{bucket, folder}}, nil
		},
	}
}

type prefix struct {
	client *Client
	root   Location
}

func (p prefix) ListPrefix(ctx context.Context, name string) (entries []storage.Entry, _ error) {
	objects, err := p.client.List(ctx, p.root.Child(name), false)
	for _, o := range objects {
		entries = append(entries, storage.Entry{Name: strings.TrimPrefix(o.Key, p.root.Key), Size: o.Size, Modified: o.Modified, Version: o.ETag})
	}
	return entries, err
}

func (p prefix) Folders(ctx context.Context, folder string) ([]string, error) {
	return p.client.Folders(ctx, p.root.Child(folder))
}

func (p prefix) URL(name string) string {
	at := p.root.Child(name)
	return (&url.URL{Scheme: "s3", Host: at.Bucket, Path: "/" + at.Key}).String()
}

func (p prefix) Load(ctx context.Context, name string) ([]byte, error) {
	return p.client.Load(ctx, p.root.Child(name))
}

// Open asks for no ETag: a part is replaced only by the bytes that it should always have had.
func (p prefix) Open(ctx context.Context, file storage.Entry, offset, length int64) (io.ReadCloser, error) {
	return p.client.Open(ctx, Object{Location: p.root.Child(file.Name), Size: file.Size, ETag: file.Version}, offset, length), nil
}

// Stat passes on the hash, since the store guards an object's bytes, and a new version has new metadata.
func (p prefix) Stat(ctx context.Context, name string) (storage.Entry, error) {
	o, err := p.client.Stat(ctx, p.root.Child(name))
	return storage.Entry{Name: name, Size: o.Size, Modified: o.Modified, Version: o.ETag, SHA256: o.SHA256}, err
}

func (p prefix) List(ctx context.Context, folder string) (entries []storage.Entry, _ error) {
	at := p.root.Child(folder)
	objects, err := p.client.List(ctx, at, true)
	for _, o := range objects {
		if base := strings.TrimPrefix(o.Key, at.Key); base != "" { // consoles make an object for a folder
			entries = append(entries, storage.Entry{Name: folder + base, Size: o.Size, Modified: o.Modified})
		}
	}
	return entries, err
}

func (p prefix) Save(ctx context.Context, name string, data []byte) error {
	return p.client.Save(ctx, p.root.Child(name), data)
}

func (p prefix) Create(ctx context.Context, name string, data []byte) error {
	return p.client.Create(ctx, p.root.Child(name), data)
}

func (p prefix) Upload(ctx context.Context, staged, name, sha256 string) error {
	f, err := os.Open(staged)
	if err != nil {
		return err
	}
	defer f.Close()
	info, err := f.Stat()
	if err == nil {
		err = p.client.Upload(ctx, p.root.Child(name), f, info.Size(), sha256)
	}
	if err != nil {
		return err
	}
	return os.Remove(staged)
}

func (p prefix) Touch(ctx context.Context, name string) error { return p.Save(ctx, name, nil) }

func (p prefix) RemoveNoSync(ctx context.Context, names ...string) error {
	return p.Remove(ctx, names...)
}

// Remove deletes one object at a time, since stores disagree on the checksum that a batch needs.
func (p prefix) Remove(ctx context.Context, names ...string) error {
	return parallel.Requests(ctx, len(names), func(ctx context.Context, i int) error {
		return p.client.Remove(ctx, p.root.Child(names[i]))
	})
}

func (p prefix) AbortUploads(ctx context.Context, name string) error {
	return p.client.Abort(ctx, p.root.Child(name))
}

func (prefix) Sync(context.Context, string) error { return nil } // what shows is durable

func (prefix) LockForProcess(string) func()             { return func() {} }
func (prefix) ProcessState(string) storage.ProcessState { return storage.Unknown }
