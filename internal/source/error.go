package source

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"syscall"

	"github.com/flightsrv/flightsrv/internal/fault"
	"github.com/flightsrv/flightsrv/internal/storage"
)

// Error adds the path of the source that caused err, and gives err a fault.Kind. An error that has no
// kind, and does not come from the system, becomes fault.Invalid. An empty path means an upload.
// Error returns nil if err is nil.
func Error(path string, err error) error {
	if err == nil || errors.Is(err, context.Canceled) || errors.Is(err, context.DeadlineExceeded) {
		return err
	}
	name := fmt.Sprintf("source %q", path)
	if path == "" {
		name = "upload"
	}
	pathErr, isSystem := errors.AsType[*fs.PathError](err)
	switch _, hasKind := errors.AsType[fault.Kind](err); {
	case errors.Is(err, fs.ErrNotExist), errors.Is(err, syscall.ENOTDIR):
		return fault.NotFound.Errorf("%s does not exist", name)
	case isSystem && errors.Is(err, fs.ErrPermission):
		return fault.Denied.Errorf("%s: %w", name, pathErr)
	case storage.IsBadPath(err):
		return fault.Invalid.Errorf("%s: %w", name, err)
	case isSystem, hasKind, fault.IsDiskFull(err):
		return fmt.Errorf("%s: %w", name, err)
	}
	return fault.Invalid.Errorf("%s: %w", name, err)
}

// Errorf is Error with a message that fault.Errorf formats.
func Errorf(path, format string, args ...any) error {
	return Error(path, fault.Errorf(format, args...))
}
