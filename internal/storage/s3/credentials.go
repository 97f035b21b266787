package s3

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os/exec"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/aws/retry"
	"github.com/aws/smithy-go"

	"github.com/flightsrv/flightsrv/internal/storage/remote"
)

// provider replaces the SDK's cache of credentials, which hides why a renewal failed, and then pauses for over a minute.
type provider struct {
	remote.Renewer[aws.Credentials]
}

func (p *provider) Retrieve(ctx context.Context) (aws.Credentials, error) { return p.Get(ctx) }

// InvalidateCredentials is called by the SDK when the store says that they have expired.
func (p *provider) InvalidateCredentials(aws.Credentials) { p.Expire() }

func (p *provider) use(source aws.CredentialsProvider) {
	p.Fetch = func(ctx context.Context, isFirst bool) (found aws.Credentials, expires time.Time, err error) {
		if cache, ok := source.(*aws.CredentialsCache); ok {
			cache.Invalidate()
		}
		if found, err = source.Retrieve(ctx); err != nil {
			return found, expires, classifyRenewal(err, isFirst)
		} else if found.CanExpire {
			expires = found.Expires
		}
		return found, expires, nil
	}
}

// classifyRenewal tells an outage from a refusal. Until credentials have been found, a silent metadata service means
// that this is no EC2 instance, and a credential_process that fails is a wrong setting.
func classifyRenewal(err error, isFirst bool) error {
	outage := remote.CredentialsOutage{Cloud: "AWS", Cause: strings.Join(strings.Fields(err.Error()), " ")}
	var status interface{ HTTPStatusCode() int }
	if errors.As(err, &status) && remote.IsTransient(status.HTTPStatusCode()) {
		outage.IsBusy, outage.Cause = true, fmt.Sprintf("it answers %d: %s", status.HTTPStatusCode(), outage.Cause)
	}
	if answer, ok := errors.AsType[smithy.APIError](err); ok {
		code := answer.ErrorCode()
		_, isThrottled := retry.DefaultThrottleErrorCodes[code]
		outage.IsBusy = outage.IsBusy || isThrottled || code == "IDPCommunicationError"
	}
	_, isNetwork := errors.AsType[net.Error](err)
	_, isCutOff := errors.AsType[*smithy.DeserializationError](err)
	exit, hasExited := errors.AsType[*exec.ExitError](err)
	const cannotRun, notFound = 126, 127 // the shell's statuses
	switch {
	case outage.IsBusy, isNetwork && (!isFirst || !strings.Contains(outage.Cause, "no EC2 IMDS role found")):
		return outage
	case !isFirst && (isCutOff || (hasExited && exit.ExitCode() != cannotRun && exit.ExitCode() != notFound)):
		return outage
	}
	return err
}
