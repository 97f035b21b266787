// Package storagetest has stores for tests: one in memory, which works with a fake clock, and a wrapper
// that lets a test watch, delay or fail calls.
package storagetest

import (
	"bytes"
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"strings"
	"sync"
	"time"

	"github.com/flightsrv/flightsrv/internal/storage"
)

// Memory is a storage.Store without locks, like a bucket. The zero value is empty.
type Memory struct{ files sync.Map }

type file struct {
	data     []byte
	modified time.Time
}

//revive:disable:exported The methods are those of storage.Store.

func (m *Memory) URL(name string) string { return "memory:" + name }

func (m *Memory) Load(_ context.Context, name string) ([]byte, error) {
	if f, ok := m.files.Load(name); ok {
		return f.(file).data, nil
	}
	return nil, fs.ErrNotExist
}

func (m *Memory) Open(ctx context.Context, file storage.Entry, offset, length int64) (io.ReadCloser, error) {
	data, err := m.Load(ctx, file.Name)
	if err == nil && int64(len(data)) != file.Size {
		err = storage.ErrWrongSize
	}
	return io.NopCloser(io.NewSectionReader(bytes.NewReader(data), offset, length)), err
}

func (m *Memory) Stat(_ context.Context, name string) (storage.Entry, error) {
	if f, ok := m.files.Load(name); ok {
		return storage.Entry{Name: name, Size: int64(len(f.(file).data)), Modified: f.(file).modified}, nil
	}
	return storage.Entry{}, fs.ErrNotExist
}

func (m *Memory) List(ctx context.Context, folder string) (entries []storage.Entry, _ error) {
	for name := range m.files.Range {
		base, inside := strings.CutPrefix(name.(string), folder)
		if e, err := m.Stat(ctx, name.(string)); err == nil && inside && !strings.Contains(base, "/") {
			entries = append(entries, e)
		}
	}
	return entries, nil
}

func (m *Memory) Save(_ context.Context, name string, data []byte) error {
	m.files.Store(name, file{data, time.Now()})
	return nil
}

func (m *Memory) Create(_ context.Context, name string, data []byte) error {
	if _, existed := m.files.LoadOrStore(name, file{data, time.Now()}); existed {
		return fs.ErrExist
	}
	return nil
}

func (m *Memory) Upload(ctx context.Context, staged, name, _ string) error {
	data, err := os.ReadFile(staged)
	if err != nil {
		return err
	}
	return errors.Join(m.Save(ctx, name, data), os.Remove(staged))
}

func (m *Memory) Touch(ctx context.Context, name string) error { return m.Save(ctx, name, nil) }

func (m *Memory) RemoveNoSync(ctx context.Context, names ...string) error {
	return m.Remove(ctx, names...)
}

func (m *Memory) Remove(_ context.Context, names ...string) error {
	for _, name := range names {
		m.files.Delete(name)
	}
	return nil
}

func (*Memory) AbortUploads(context.Context, string) error { return nil }
func (*Memory) Sync(context.Context, string) error         { return nil }
func (*Memory) LockForProcess(string) func()               { return func() {} }
func (*Memory) ProcessState(string) storage.ProcessState   { return storage.Unknown }

// Hooked passes each call that can fail to Hook, which decides whether and when it is made.
type Hooked struct {
	storage.Store
	Hook func(op, name string, call func() error) error
}

func hooked[R any](h Hooked, op, name string, call func() (R, error)) (result R, err error) {
	err = h.Hook(op, name, func() (err error) {
		result, err = call()
		return err
	})
	return result, err
}

func (h Hooked) Load(ctx context.Context, name string) ([]byte, error) {
	return hooked(h, "load", name, func() ([]byte, error) { return h.Store.Load(ctx, name) })
}

func (h Hooked) Open(ctx context.Context, file storage.Entry, offset, length int64) (io.ReadCloser, error) {
	return hooked(h, "open", file.Name, func() (io.ReadCloser, error) { return h.Store.Open(ctx, file, offset, length) })
}

func (h Hooked) Stat(ctx context.Context, name string) (storage.Entry, error) {
	return hooked(h, "stat", name, func() (storage.Entry, error) { return h.Store.Stat(ctx, name) })
}

func (h Hooked) List(ctx context.Context, folder string) ([]storage.Entry, error) {
	return hooked(h, "list", folder, func() ([]storage.Entry, error) { return h.Store.List(ctx, folder) })
}

func (h Hooked) Save(ctx context.Context, name string, data []byte) error {
	return h.Hook("save", name, func() error { return h.Store.Save(ctx, name, data) })
}

func (h Hooked) Create(ctx context.Context, name string, data []byte) error {
	return h.Hook("create", name, func() error { return h.Store.Create(ctx, name, data) })
}

func (h Hooked) Upload(ctx context.Context, staged, name, sha256 string) error {
	return h.Hook("upload", name, func() error { return h.Store.Upload(ctx, staged, name, sha256) })
}

func (h Hooked) Touch(ctx context.Context, name string) error {
	return h.Hook("touch", name, func() error { return h.Store.Touch(ctx, name) })
}

func (h Hooked) RemoveNoSync(ctx context.Context, names ...string) error {
	return h.Hook("remove-no-sync", strings.Join(names, " "), func() error { return h.Store.RemoveNoSync(ctx, names...) })
}

// Remove deletes one file at a time, so that a test can stop it half-way.
func (h Hooked) Remove(ctx context.Context, names ...string) error {
	for _, name := range names {
		if err := h.Hook("remove", name, func() error { return h.Store.Remove(ctx, name) }); err != nil {
			return err
		}
	}
	return nil
}

func (h Hooked) Sync(ctx context.Context, folder string) error {
	return h.Hook("sync", folder, func() error { return h.Store.Sync(ctx, folder) })
}
