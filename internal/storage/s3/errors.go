package s3

import (
	"errors"
	"net/http"
	"strings"

	"github.com/aws/smithy-go"
	smithyhttp "github.com/aws/smithy-go/transport/http"

	"github.com/flightsrv/flightsrv/internal/storage/remote"
)

// classify turns an SDK error into that of a remote.Service.
func classify(err error) error {
	if err == nil {
		return nil
	}
	failure, code := remote.Failure{Cause: err.Error()}, ""
	if r, ok := errors.AsType[*smithyhttp.ResponseError](err); ok && r.Response != nil {
		failure.Status = r.HTTPStatusCode()
		failure.Foreign = r.Response.Header.Get("X-Amz-Request-Id") == ""
	}
	if answer, ok := errors.AsType[smithy.APIError](err); ok {
		code, failure.Cause = answer.ErrorCode(), answer.ErrorCode()+": "+answer.ErrorMessage()
	}
	switch {
	case code == "NoSuchBucket", code == "InvalidBucketName":
		return remote.ErrNoBucket
	case code == "InvalidObjectState":
		return remote.ErrArchived
	case strings.Contains(code, "Token"), code == "AuthorizationHeaderMalformed":
		failure.Status = http.StatusForbidden
	case code == "NotImplemented":
		failure.Status = http.StatusNotImplemented
	case failure.Status == 0:
		return err
	}
	return failure
}
