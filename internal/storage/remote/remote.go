// Package remote keeps the cache's files in an S3 bucket.
package remote

import (
	"context"
	"io"
	"net/url"
	"os"
	"strings"

	"github.com/flightsrv/flightsrv/internal/storage"
	"github.com/flightsrv/flightsrv/internal/storage/s3"
	"github.com/flightsrv/flightsrv/internal/sys/parallel"
)

// New returns the store whose files lie under root.
func New(client *s3.Client, root s3.Location) storage.Store { return prefix{client, root} }

type prefix struct {
	client *s3.Client
	root   s3.Location
}

func (p prefix) URL(name string) string {
	at := p.root.Child(name)
	return (&url.URL{Scheme: "s3", Host: at.Bucket, Path: "/" + at.Key}).String()
}

func (p prefix) Load(ctx context.Context, name string) ([]byte, error) {
	return p.client.Load(ctx, p.root.Child(name))
}

// Open asks for no ETag: a part is replaced only by the bytes that it should always have had.
func (p prefix) Open(ctx context.Context, name string, size, offset, length int64) (io.ReadCloser, error) {
	return p.client.Open(ctx, s3.Object{Location: p.root.Child(name), Size: size}, offset, length), nil
}

// Stat passes on the hash, since the store guards an object's bytes, and a new version has new metadata.
func (p prefix) Stat(ctx context.Context, name string) (storage.Entry, error) {
	o, err := p.client.Stat(ctx, p.root.Child(name))
	return storage.Entry{Name: name, Size: o.Size, Modified: o.Modified, SHA256: o.SHA256}, err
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

func (p prefix) Adopt(ctx context.Context, staged, name, sha256 string) error {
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

func (p prefix) Untouch(ctx context.Context, names ...string) error { return p.Remove(ctx, names...) }

// Remove deletes one object at a time, since stores disagree on the checksum that a batch needs.
func (p prefix) Remove(ctx context.Context, names ...string) error {
	return parallel.Requests(ctx, len(names), func(ctx context.Context, i int) error {
		return p.client.Remove(ctx, p.root.Child(names[i]))
	})
}

func (p prefix) Abort(ctx context.Context, name string) error {
	return p.client.Abort(ctx, p.root.Child(name))
}

func (prefix) Sync(context.Context, string) error { return nil } // what shows is durable

func (prefix) Attend(string) func()                 { return func() {} }
func (prefix) Attendance(string) storage.Attendance { return storage.Unknown }
