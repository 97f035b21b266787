// Package azure is the storage in a container of Azure Blob Storage, for caches and sources.
package azure

import (
	"regexp"
	"sync"

	"github.com/flightsrv/flightsrv/internal/fault"
	"github.com/flightsrv/flightsrv/internal/storage"
	"github.com/flightsrv/flightsrv/internal/storage/remote"
)

const (
	containerName = `([a-z0-9][a-z0-9-]*|\$web)`
	// A URL names only an account, never a host, so no URL can lead credentials away from Azure.
	accountHost = `([a-z0-9]{3,24})\.(?:dfs|blob)\.core\.windows\.net`
)

var (
	containerFirst = regexp.MustCompile(`^` + containerName + `(?:@` + accountHost + `)?(/|$)`) // as Hadoop writes it
	accountFirst   = regexp.MustCompile(`^` + accountHost + `/` + containerName + `(/|$)`)      // as DuckDB and Snowflake do
	signature      = regexp.MustCompile(`[?&]sig=`)
)

// Scheme returns the az:// scheme. The account and its credentials come from Azure's usual variables,
// and so does the endpoint if it is empty.
func Scheme(endpoint string) storage.Scheme {
	all := sync.OnceValue(func() *accounts { return newAccounts(endpoint) })
	monitor := new(remote.Monitor)
	return storage.Scheme{
		Names:     []string{"az", "azure", "abfs", "abfss", "wasb", "wasbs"},
		Canonical: canonical,
		Outages:   monitor.Outages,
		Open: func(host, folder string) (storage.Remote, error) {
			parts := containerFirst.FindStringSubmatch(host)
			if parts == nil {
				return nil, fault.Invalid.Errorf("write az://CONTAINER/KEY or abfss://CONTAINER@ACCOUNT.dfs.core.windows.net/KEY, in lower case; any other host goes in %s",
					fault.Setting("azure_endpoint"))
			}
			account := all().named(parts[2])
			return &remote.Bucket{
				Scheme: "az", Name: host, Folder: folder, Address: account.address(parts[1]), Credentials: account.credentials, Monitor: monitor,
				Connect:   func(signed bool) (remote.Service, error) { return account.service(parts[1], signed) },
				IfRefused: "what they allow: Storage Blob Data Reader to read, or Storage Blob Data Contributor to write",
			}, nil
		},
	}
}

// canonical gives all URLs that name an account one form.
func canonical(location string) (string, error) {
	if signature.MatchString(location) {
		return "", fault.Invalid.Errorf("a SAS goes in AZURE_STORAGE_SAS_TOKEN, not in the URL")
	}
	location = accountFirst.ReplaceAllString(location, "${2}@${1}.dfs.core.windows.net${3}")
	if parts := containerFirst.FindStringSubmatch(location); parts != nil && parts[2] != "" {
		return parts[1] + "@" + parts[2] + ".dfs.core.windows.net" + parts[3] + location[len(parts[0]):], nil
	}
	return location, nil
}
