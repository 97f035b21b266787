package remote

import (
	"context"
	"io"
	"net/http"
	"path"
	"slices"
	"strings"

	"github.com/flightsrv/flightsrv/internal/fault"
	"github.com/flightsrv/flightsrv/internal/storage"
)

// Stat implements [storage.Reader].
func (b *Bucket) Stat(ctx context.Context, name string) (entry storage.Entry, _ error) {
	err := b.do(ctx, name, true, func(s Service, key string) error {
		ctx, watchdog := b.Monitor.of(b).watch(ctx)
		defer watchdog.cancel()
		return watchdog.run(func() (err error) {
			entry, err = s.Head(ctx, key)
			return err
		})
	})
	if err != nil {
		return storage.Entry{}, b.missingIfUnlisted(ctx, name, err)
	}
	entry.Name = name
	b.Monitor.of(b).saw(b.Folder+name, entry.Version)
	return entry, nil
}

// Load implements [storage.Store].
func (b *Bucket) Load(ctx context.Context, name string) ([]byte, error) {
	return b.object(ctx, storage.Entry{Name: name}).Load(ctx)
}

// Open implements [storage.Reader].
func (b *Bucket) Open(ctx context.Context, file storage.Entry, offset, length int64) (io.ReadCloser, error) {
	return b.object(ctx, file).Open(ctx, file, offset, length), nil
}

func (b *Bucket) object(ctx context.Context, file storage.Entry) Object {
	return Object{Location: b.location(file.Name), Get: func(byteRange string) (response Response, _ error) {
		err := b.do(ctx, file.Name, true, func(s Service, key string) (err error) {
			response, err = b.get(ctx, s, key, byteRange, file.Version)
			return err
		})
		if Status(err) == http.StatusPreconditionFailed {
			return Response{}, storage.ErrChanged
		}
		return response, b.missingIfUnlisted(ctx, file.Name, err)
	}}
}

func (b *Bucket) get(ctx context.Context, s Service, key, byteRange, version string) (response Response, _ error) {
	health := b.Monitor.of(b)
	ctx, watchdog := health.watch(ctx)
	err := watchdog.run(func() (err error) {
		response, err = s.Get(ctx, key, byteRange, version)
		return err
	})
	if err != nil {
		watchdog.cancel()
		return Response{}, err
	}
	if response.Body = (watchedBody{response.Body, watchdog}); response.Version == "" && health.hasVersions() {
		_ = response.Body.Close()
		return Response{}, errNotAnObject
	}
	health.saw(key, response.Version)
	return response, nil
}

// missingIfUnlisted turns a refused read into fs.ErrNotExist if a listing lacks the object. A store may
// answer 403 instead of 404 to a caller who may list only some prefixes.
func (b *Bucket) missingIfUnlisted(ctx context.Context, name string, err error) error {
	if !isRefusal(err) {
		return err
	}
	first, listErr := b.page(ctx, name, Query{Limit: 1}) // the object would sort before all others that start with its name
	if files := first.Files; listErr != nil || (len(files) == 0 && first.Next != "") || (len(files) > 0 && files[0].Name == b.Folder+name) {
		return err
	}
	return Missing(b.location(name))
}

// List leaves out the object that some consoles create for the folder itself.
func (b *Bucket) List(ctx context.Context, folder string) ([]storage.Entry, error) {
	all, err := b.list(ctx, folder, Query{Shallow: true})
	return slices.DeleteFunc(all.Files, func(e storage.Entry) bool { return e.Name == folder }), err
}

// ListPrefix implements [storage.Remote].
func (b *Bucket) ListPrefix(ctx context.Context, prefix string) ([]storage.Entry, error) {
	all, err := b.list(ctx, prefix, Query{})
	return all.Files, err
}

// Folders implements [storage.Remote].
func (b *Bucket) Folders(ctx context.Context, folder string) ([]string, error) {
	all, err := b.list(ctx, folder, Query{Shallow: true})
	return all.Folders, err
}

// list joins all pages, with names in place of keys.
func (b *Bucket) list(ctx context.Context, prefix string, q Query) (all Page, _ error) {
	for {
		page, err := b.page(ctx, prefix, q)
		if err != nil {
			return Page{}, err
		}
		for _, file := range page.Files {
			file.Name = strings.TrimPrefix(file.Name, b.Folder)
			all.Files = append(all.Files, file)
		}
		for _, folder := range page.Folders {
			all.Folders = append(all.Folders, path.Base(folder))
		}
		switch page.Next {
		case "":
			return all, nil
		case q.Token:
			return Page{}, fault.Outage.Errorf("%s: the store cut a listing short, and gave no way to go on", b.location(prefix))
		}
		q.Token = page.Next
	}
}

func (b *Bucket) page(ctx context.Context, prefix string, q Query) (page Page, _ error) {
	err := b.do(ctx, prefix, true, func(s Service, key string) (err error) {
		q.Prefix = key
		if page, err = s.List(ctx, q); Status(err) == http.StatusNotFound {
			return ErrNoBucket // a prefix cannot be missing
		}
		return err
	})
	return page, err
}
