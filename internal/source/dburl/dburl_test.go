package dburl_test

import (
	"strings"
	"testing"

	"github.com/flightsrv/flightsrv/internal/source/dburl"
)

func TestADatabaseIsNamedWithoutItsPassword(t *testing.T) {
	for _, c := range []struct{ source, redacted, connection string }{
		{"postgresql://h/db", "postgresql://h/db", "postgresql://h/db"},
		{"postgres://me:p@s/s#@h:1/db", "postgres://me@h:1/db", "postgresql://me:p%40s%2Fs%23@h:1/db"},
		{"postgresql+psycopg://me:p%40ss@h/db?sslmode=require", "postgresql+psycopg://me@h/db?sslmode=require", "postgresql://me:p%40ss@h/db?sslmode=require"},
		{"jdbc:postgresql://h/db?password=pass&user=me", "jdbc:postgresql://h/db?user=me", "postgresql://h/db?password=pass&user=me"},
		{"postgresql://me@other@h/db?b=1&a=x y", "postgresql://me%40other@h/db?b=1&a=x%20y", "postgresql://me%40other@h/db?b=1&a=x%20y"},
		{"postgresql://me:a?b=c@h/db", "postgresql://…", ""},
	} {
		if connection, _ := dburl.ForDriver(c.source); dburl.Redact(c.source) != c.redacted || connection != c.connection {
			t.Errorf("%s: got %s and %s", c.source, dburl.Redact(c.source), connection)
		}
	}
	for _, source := range []string{
		"mysql://me:secret@h/db", "mysql://me:a?b=secret@h/db", "host=h password='a secret' dbname=db", "postgresql://h/db?sslpassword=secret",
		"postgresql://h/db?password=a secret", "postgresql://h/db?password=a&secret", "postgresql://me:a@b?c=secret@h/db",
	} {
		if got := dburl.Redact(source); strings.Contains(got, "secret") {
			t.Errorf("%s: got %s", source, got)
		}
	}
}
