// Package dburl parses the URLs of databases, and hides their passwords.
package dburl

import (
	"errors"
	"net/url"
	"regexp"
	"slices"
	"strings"
)

var (
	databaseScheme   = regexp.MustCompile(`(?i)^(?:jdbc:)?postgres(?:ql)?(?:\+\w+)?://`) // SQLAlchemy names a driver
	connection       = regexp.MustCompile(`^sql:(\w[\w.-]{0,63})$`)
	connectionString = regexp.MustCompile(`(^|\s)(host|dbname|user|password)=\S*\s+\w+=`)
	userInfo         = regexp.MustCompile(`(?s)^([\w+:]+://)[^/:]*:.*@`) // a password may hold any character
	settingsStart    = regexp.MustCompile(`\?\w+=`)
	passwordSetting  = regexp.MustCompile(`(?is)([?&;\s]|^)\w*password=.*`)
)

// ErrInvalid quotes no part of the URL, since any might be the password.
var ErrInvalid = errors.New("its URL or its settings are not valid; write postgresql://USER:PASSWORD@HOST:PORT/DATABASE, and percent-encode any ? & or @ in a password or a setting")

// IsPostgres reports whether a source is the URL of a PostgreSQL database.
func IsPostgres(source string) bool { return databaseScheme.MatchString(source) }

// ConnectionName returns the name in a source of the form sql:NAME, which stands for a database.
func ConnectionName(source string) (name string, ok bool) {
	if match := connection.FindStringSubmatch(source); match != nil {
		return match[1], true
	}
	return "", false
}

// IsDatabase reports whether a source is a database that is no file.
func IsDatabase(source string) bool { return IsPostgres(source) || connection.MatchString(source) }

// databaseURL holds parts that are escaped, so that the driver cannot cut them elsewhere than Redact does.
type databaseURL struct {
	scheme, user, password string
	place                  string   // hosts, ports and the database
	settings               []string // each as key=value
}

func escapeAgain(s string) string {
	if plain, err := url.PathUnescape(s); err == nil {
		s = plain
	}
	return strings.ReplaceAll(url.QueryEscape(s), "+", "%20")
}

func parseDatabase(source string) (u databaseURL, ok bool) {
	u.scheme = databaseScheme.FindString(source)
	u.place = source[len(u.scheme):]
	if at := settingsStart.FindStringIndex(u.place); at != nil {
		for setting := range strings.SplitSeq(strings.TrimRight(u.place[at[0]+1:], "&"), "&") {
			key, value, isPair := strings.Cut(setting, "=")
			if !isPair || (strings.Contains(value, "@") && key != "user" && key != "password") { // it may be the end of a password
				return u, false
			}
			u.settings = append(u.settings, escapeAgain(key)+"="+escapeAgain(value))
		}
		u.place = u.place[:at[0]]
	}
	if at := strings.LastIndexByte(u.place, '@'); at >= 0 {
		user, password, _ := strings.Cut(u.place[:at], ":")
		u.user, u.password, u.place = escapeAgain(user), escapeAgain(password), u.place[at+1:]
	}
	return u, !strings.ContainsAny(u.place, "?#")
}

func (u databaseURL) String() string {
	credentials := strings.TrimSuffix(u.user+":"+u.password, ":")
	if credentials != "" {
		credentials += "@"
	}
	return strings.TrimSuffix(u.scheme+credentials+u.place+"?"+strings.Join(u.settings, "&"), "?")
}

// Redact returns a location without its credentials, for a message or a record. A database keeps its user.
func Redact(location string) string {
	if !IsPostgres(location) {
		if !strings.Contains(location, "://") && !connectionString.MatchString(location) {
			return location
		}
		return userInfo.ReplaceAllString(passwordSetting.ReplaceAllString(location, "$1…"), "$1…@")
	}
	u, ok := parseDatabase(location)
	if !ok {
		return u.scheme + "…"
	}
	u.password, u.settings = "", slices.DeleteFunc(u.settings, passwordSetting.MatchString)
	return u.String()
}

// ForDriver returns a database's URL in the form that a driver reads.
func ForDriver(source string) (string, error) {
	u, ok := parseDatabase(source)
	if !ok {
		return "", ErrInvalid
	}
	u.scheme = "postgresql://"
	return u.String(), nil
}

// IsSettings reports whether a source has the form "host=h dbname=d", which is not accepted.
func IsSettings(source string) bool { return connectionString.MatchString(source) }
