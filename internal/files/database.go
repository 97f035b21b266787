package files

import (
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"strings"
)

var (
	databaseScheme   = regexp.MustCompile(`(?i)^(?:jdbc:)?postgres(?:ql)?(?:\+\w+)?://`) // SQLAlchemy names a driver
	connectionString = regexp.MustCompile(`(^|\s)(host|dbname|user|password)=\S*\s+\w+=`)
	userInfo         = regexp.MustCompile(`(?s)^([\w+:]+://)([^/:]*):(.*)@`) // a password may hold any character
	settingsStart    = regexp.MustCompile(`\?\w+=`)
	passwordSetting  = regexp.MustCompile(`(?i)([?&;\s]|^)\w*password=('[^']*'|[^&\s]*)`)
)

// cutSettings parts a URL where its settings start.
func cutSettings(location string) (place, settings string) {
	if at := settingsStart.FindStringIndex(location); at != nil {
		return location[:at[0]], location[at[0]:]
	}
	return location, ""
}

// IsDatabase reports whether a source is the URL of a PostgreSQL database.
func IsDatabase(source string) bool { return databaseScheme.MatchString(source) }

// Redact returns a location without its credentials, for a message or a record. A database keeps its user.
func Redact(location string) string {
	if !strings.Contains(location, "://") && !connectionString.MatchString(location) {
		return location
	}
	place, settings := cutSettings(location)
	user := "$1…@"
	if IsDatabase(location) {
		user = "$1$2@"
	}
	location = passwordSetting.ReplaceAllString(userInfo.ReplaceAllString(place, user)+settings, "$1")
	return strings.TrimRight(strings.NewReplacer("?&", "?", "&&", "&").Replace(location), "?&")
}

// ConnectionURL returns a database's URL in the form that a driver reads.
func ConnectionURL(source string) string {
	place, settings := cutSettings(databaseScheme.ReplaceAllString(source, "postgresql://"))
	parts := userInfo.FindStringSubmatch(place)
	if parts == nil {
		return place + settings
	}
	for i := range parts[2:] {
		if plain, err := url.PathUnescape(parts[2+i]); err == nil {
			parts[2+i] = plain
		}
	}
	return parts[1] + url.UserPassword(parts[2], parts[3]).String() + "@" + place[len(parts[0]):] + settings
}

// Database returns a database's URL without the user and the password, or "" if it is malformed.
func Database(source string) string {
	u, err := url.Parse(ConnectionURL(source))
	if err != nil {
		return ""
	}
	settings, err := url.ParseQuery(u.RawQuery)
	if err != nil || strings.Contains(u.Path, "@") || u.Fragment != "" { // parsers disagree on where such a one leads
		return ""
	}
	settings.Del("user")
	settings.Del("password")
	u.User, u.RawQuery = nil, settings.Encode()
	return u.String()
}

// sqlitePath returns the path in a sqlite: URL, and any other source as it is. After three slashes,
// SQLAlchemy means a relative path and others an absolute one, so it is whichever exists.
func sqlitePath(source, base string) string {
	path, isURL := strings.CutPrefix(source, "sqlite:")
	if !isURL {
		return source
	}
	path = strings.TrimPrefix(path, "//")
	if relative := strings.TrimPrefix(path, "/"); !filepath.IsAbs(relative) {
		if _, err := os.Stat(filepath.Join(base, relative)); err == nil {
			return relative
		}
	}
	return path
}
