package azure

import (
	"context"
	"errors"
	"strings"
	"sync"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/policy"
	blobs "github.com/Azure/azure-sdk-for-go/sdk/storage/azblob/service"

	"github.com/flightsrv/flightsrv/internal/fault"
	"github.com/flightsrv/flightsrv/internal/storage/remote"
)

// accounts holds the account of the settings, and those that URLs name. They share their connections and their identity.
type accounts struct {
	configured *account
	others     sync.Map // by name
	options    blobs.ClientOptions
	identity   *identity
}

func newAccounts(endpoint string) *accounts {
	all := &accounts{
		options:  blobs.ClientOptions{ClientOptions: azcore.ClientOptions{Transport: remote.NewClient(), Retry: policy.RetryOptions{MaxRetries: -1}}}, // remote.Send retries
		identity: newIdentity(),
	}
	all.configured = all.newAccount(readSettings(endpoint))
	return all
}

// named returns the configured account for an empty name. No other gets its key or its SAS.
func (all *accounts) named(name string) *account {
	if name == "" || name == all.configured.account {
		return all.configured
	}
	other, found := all.others.Load(name)
	if !found {
		other, _ = all.others.LoadOrStore(name, all.newAccount(settings{account: name, endpoint: publicEndpoint(name)}, nil))
	}
	return other.(*account)
}

type account struct {
	settings
	all              *accounts
	err              error // of the settings
	credentials      *remote.Credentials
	unsigned, signed *blobs.Client // findCredentials sets the second
}

func (all *accounts) newAccount(s settings, err error) *account {
	a := &account{settings: s, all: all, err: err}
	a.credentials = &remote.Credentials{Cloud: "Azure", Find: a.findCredentials, Renewals: all.identity,
		Remedy: "run az login, or set AZURE_STORAGE_CONNECTION_STRING, or AZURE_STORAGE_ACCOUNT with AZURE_STORAGE_KEY or AZURE_STORAGE_SAS_TOKEN"}
	if err == nil {
		a.unsigned, a.err = blobs.NewClientWithNoCredential(s.endpoint, &all.options)
	}
	return a
}

func (a *account) findCredentials(ctx context.Context) (err error) {
	switch options := &a.all.options; {
	case a.err != nil:
		return a.err
	case a.key != "":
		var key *blobs.SharedKeyCredential
		if key, err = blobs.NewSharedKeyCredential(a.account, a.key); err != nil {
			return errors.New("the account key is not valid base64")
		}
		a.signed, err = blobs.NewClientWithSharedKeyCredential(a.endpoint, key, options)
	case a.sas != "":
		a.signed, err = blobs.NewClientWithNoCredential(a.endpoint+"?"+a.sas, options)
	case !strings.HasPrefix(a.endpoint, "https:"):
		return errors.New("there is no key or SAS, and no token is sent over http://")
	default:
		if _, err = a.all.identity.Get(ctx); err == nil {
			a.signed, err = blobs.NewClient(a.endpoint, a.all.identity, options)
		}
	}
	return err
}

func (a *account) service(container string, signed bool) (remote.Service, error) {
	switch {
	case a.err != nil:
		return nil, fault.Invalid.Errorf("%w", a.err)
	case signed:
		return service{a.signed.NewContainerClient(container)}, nil
	}
	return service{a.unsigned.NewContainerClient(container)}, nil
}
