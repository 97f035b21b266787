// Package dburl parses the URLs of databases, and hides their passwords.
package dburl

import (
	"errors"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"github.com/flightsrv/flightsrv/internal/storage"
)

var (
	postgresScheme   = regexp.MustCompile(`(?i)^(?:jdbc:)?postgres(?:ql)?(?:\+\w+)?://`) // SQLAlchemy adds a driver's name
	connection       = regexp.MustCompile(`^sql:(\w[\w.-]{0,63})$`)
	connectionString = regexp.MustCompile(`(^|\s)(host|dbname|user|password)=\S*\s+\w+=`)
	settingsStart    = regexp.MustCompile(`\?\w+=`)
)

// SQLite precedes the path of a SQLite file, as in SQLAlchemy. SQLiteForms explains that to users.
const (
	SQLite      = "sqlite:///"
	SQLiteForms = "write sqlite:///relative.db, or with four slashes, sqlite:////absolute.db"
)

// ErrInvalid quotes no part of the URL, since any part might be the password.
var ErrInvalid = errors.New("its URL or its settings are not valid; write postgresql://USER:PASSWORD@HOST:PORT/DATABASE, and percent-encode any ? & or @ in a password or a setting")

// IsPostgres reports whether a source is the URL of a PostgreSQL database.
func IsPostgres(source string) bool { return postgresScheme.MatchString(source) }

// ConnectionName returns the name in a source of the form sql:NAME.
func ConnectionName(source string) (name string, ok bool) {
	return strings.TrimPrefix(source, "sql:"), connection.MatchString(source)
}

// IsDatabase reports whether a source is a database's URL, or the name of a connection.
func IsDatabase(source string) bool {
	return IsPostgres(source) || connection.MatchString(source) || strings.HasPrefix(source, SQLite)
}

// postgresURL holds the escaped parts of a URL. Escaping makes the driver split the URL where Redact does.
type postgresURL struct {
	scheme, user, password string
	address                string   // hosts, ports and the database
	settings               []string // each as key=value
}

func escapeAgain(s string) string {
	if plain, err := url.PathUnescape(s); err == nil {
		s = plain
	}
	return strings.ReplaceAll(url.QueryEscape(s), "+", "%20")
}

func parse(source string) (u postgresURL, ok bool) {
	u.scheme = postgresScheme.FindString(source)
	u.address = source[len(u.scheme):]
	if at := settingsStart.FindStringIndex(u.address); at != nil {
		for setting := range strings.SplitSeq(strings.TrimRight(u.address[at[0]+1:], "&"), "&") {
			key, value, isPair := strings.Cut(setting, "=")
			if !isPair || (strings.Contains(value, "@") && key != "user" && key != "password") { // it may be the end of a password
				return u, false
			}
			u.settings = append(u.settings, escapeAgain(key)+"="+escapeAgain(value))
		}
		u.address = u.address[:at[0]]
	}
	if at := strings.LastIndexByte(u.address, '@'); at >= 0 {
		user, password, _ := strings.Cut(u.address[:at], ":")
		u.user, u.password, u.address = escapeAgain(user), escapeAgain(password), u.address[at+1:]
	}
	return u, !strings.ContainsAny(u.address, "?#")
}

func (u postgresURL) String() string {
	credentials := strings.TrimSuffix(u.user+":"+u.password, ":")
	if credentials != "" {
		credentials += "@"
	}
	return strings.TrimSuffix(u.scheme+credentials+u.address+"?"+strings.Join(u.settings, "&"), "?")
}

// Redact returns a location without its credentials, for a message or a record. A database keeps its user.
func Redact(location string) string {
	if !IsPostgres(location) {
		if !strings.Contains(location, "://") && !connectionString.MatchString(location) {
			return location
		}
		return storage.Redact(location)
	}
	u, ok := parse(location)
	if !ok {
		return u.scheme + "…"
	}
	u.password, u.settings = "", slices.DeleteFunc(u.settings, func(setting string) bool { return storage.Redact(setting) != setting })
	return u.String()
}

// ForDriver returns a database's URL in the form that a driver reads.
func ForDriver(source string) (string, error) {
	u, ok := parse(source)
	if !ok {
		return "", ErrInvalid
	}
	u.scheme = "postgresql://"
	return u.String(), nil
}

// IsSettings reports whether a source has the form "host=h dbname=d", which is not accepted.
func IsSettings(source string) bool { return connectionString.MatchString(source) }
