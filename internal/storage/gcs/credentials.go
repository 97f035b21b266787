package gcs

import (
	"context"
	"errors"
	"net"
	"regexp"
	"strconv"
	"strings"
	"time"

	"cloud.google.com/go/auth"

	"github.com/flightsrv/flightsrv/internal/storage/remote"
)

// tokens is an auth.TokenProvider.
type tokens struct{ remote.Renewer[*auth.Token] }

func (t *tokens) Token(ctx context.Context) (*auth.Token, error) { return t.Get(ctx) }

func (t *tokens) use(source auth.TokenProvider) {
	t.Fetch = func(ctx context.Context, _ bool) (*auth.Token, time.Time, error) {
		token, err := source.Token(ctx)
		if err != nil {
			return nil, time.Time{}, classifyRenewal(err)
		}
		return token, token.Expiry, nil
	}
}

// The SDK has these only as text, for the metadata service and for identities that are federated or impersonated.
var (
	statusInText  = regexp.MustCompile(`(?:status code|compute: Received) (\d{3})\b`)
	networkInText = regexp.MustCompile(`dial tcp|connection reset|i/o timeout|deadline exceeded|: (unexpected )?EOF$`)
)

// classifyRenewal tells an outage from a refusal.
func classifyRenewal(err error) error {
	outage, status := remote.CredentialsOutage{Cloud: "Google", Cause: strings.Join(strings.Fields(err.Error()), " ")}, 0
	if answer, ok := errors.AsType[*auth.Error](err); ok && answer.Response != nil {
		status = answer.Response.StatusCode
	} else if match := statusInText.FindStringSubmatch(outage.Cause); match != nil {
		status, _ = strconv.Atoi(match[1])
	}
	_, isNetwork := errors.AsType[net.Error](err)
	if outage.IsBusy = remote.IsTransient(status); outage.IsBusy || (status == 0 && (isNetwork || networkInText.MatchString(outage.Cause))) {
		return outage
	}
	return errors.New(outage.Cause)
}
