package azure

import (
	"context"
	"errors"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/policy"
	"github.com/Azure/azure-sdk-for-go/sdk/azidentity"

	"github.com/flightsrv/flightsrv/internal/storage/remote"
)

// identity is an azcore.TokenCredential for storage, from the DefaultAzureCredential.
type identity struct {
	remote.Renewer[azcore.AccessToken]
}

func newIdentity() *identity {
	source := sync.OnceValues(func() (*azidentity.DefaultAzureCredential, error) { return azidentity.NewDefaultAzureCredential(nil) })
	id := new(identity)
	id.Fetch = func(ctx context.Context, isFirst bool) (token azcore.AccessToken, _ time.Time, _ error) {
		credential, err := source()
		if !isFirst { // the Renewer tries again, and the SDK's own retries would hide the cause for a minute
			ctx = policy.WithRetryOptions(ctx, policy.RetryOptions{MaxRetries: -1})
		}
		if err == nil {
			token, err = credential.GetToken(ctx, policy.TokenRequestOptions{Scopes: []string{"https://storage.azure.com/.default"}})
		}
		return token, token.ExpiresOn, classifyRenewal(err, isFirst)
	}
	return id
}

func (id *identity) GetToken(ctx context.Context, _ policy.TokenRequestOptions) (azcore.AccessToken, error) {
	return id.Get(ctx)
}

// classifyRenewal tells an outage from a refusal. Without an answer, the SDK gives only text. That counts as an
// outage if the identity has worked before, unless it has one of Entra's codes for a refusal, as az may print.
func classifyRenewal(err error, isFirst bool) error {
	if err == nil {
		return nil
	}
	outage := remote.CredentialsOutage{Cloud: "Azure", Cause: oneLine(err)}
	if signIn, ok := errors.AsType[*azidentity.AuthenticationFailedError](err); ok && signIn.RawResponse != nil {
		if outage.IsBusy = remote.IsTransient(signIn.RawResponse.StatusCode); outage.IsBusy {
			return outage
		}
	} else if !isFirst && !strings.Contains(outage.Cause, "AADSTS") && !strings.Contains(outage.Cause, "az login") {
		return outage
	}
	return errors.New(outage.Cause)
}

// oneLine joins the lines of an identity's error, which has one for each place that was tried, and rules between them.
func oneLine(err error) string {
	return strings.Join(slices.DeleteFunc(strings.Fields(err.Error()), func(word string) bool { return strings.HasPrefix(word, "----") }), " ")
}
