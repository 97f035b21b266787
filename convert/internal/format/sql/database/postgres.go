package database

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgproto3"

	"github.com/flightsrv/flightsrv/convert/internal/reading"
	"github.com/flightsrv/flightsrv/internal/fault"
	"github.com/flightsrv/flightsrv/internal/source/dburl"
	"github.com/flightsrv/flightsrv/schema"
)

const (
	connectTimeout = 30 * time.Second
	// Values are fetched as text, which every type has. The time zone is not set, because queries
	// depend on it. Instead, timestamptz is fetched in binary.
	begin = `BEGIN READ ONLY; SET LOCAL DateStyle = ISO; SET LOCAL IntervalStyle = postgres; SET LOCAL extra_float_digits = 3;
		SET LOCAL bytea_output = hex; SET LOCAL client_encoding = UTF8`
)

func configOf(location string) (*pgx.ConnConfig, error) {
	url, err := dburl.ForDriver(location)
	if err != nil {
		return nil, err
	}
	config, err := pgx.ParseConfig(url)
	if err != nil { // this error may quote the password
		return nil, dburl.ErrInvalid
	}
	return config, nil
}

// Identity identifies the tables that a query sees, including settings from the environment. It has no password.
func Identity(location, thisHost string) (string, error) {
	if !dburl.IsPostgres(location) {
		return fmt.Sprintf("%q %q", thisHost, location), nil
	}
	c, err := configOf(location)
	if err != nil {
		return "", err
	}
	if !strings.HasPrefix(c.Host, "/") && c.Host != "localhost" && !net.ParseIP(c.Host).IsLoopback() {
		thisHost = ""
	}
	delete(c.RuntimeParams, "application_name")
	return fmt.Sprintf("%q %q %d %q %q %q", thisHost, c.Host, c.Port, c.Database, c.User, c.RuntimeParams), nil
}

// Postgres runs a query that cannot write. No error holds the password.
func (d *Dump) Postgres(ctx context.Context, location, query string) error {
	config, err := configOf(location)
	if err != nil {
		return err
	} else if query == "" {
		return fault.Errorf("it is a database; say which rows, as in %s", fault.Option("query", "SELECT * FROM samples"))
	}
	config.ConnectTimeout, config.DefaultQueryExecMode = cmp.Or(config.ConnectTimeout, connectTimeout), pgx.QueryExecModeExec
	config.MaxProtocolMessageBodyLen = 2 * reading.MaxRecordBytes // bytes come in hex, and are written in base64
	conn, err := pgx.ConnectConfig(ctx, config)
	if err != nil {
		return cmp.Or(ctx.Err(), fmt.Errorf("%s; check the URL and the password, and that the database is running", strings.Join(strings.Fields(err.Error()), " ")))
	}
	defer conn.Close(ctx)
	if _, err := conn.Exec(ctx, begin); err != nil {
		return err
	}
	statement, err := conn.PgConn().Prepare(ctx, "", query, nil)
	if err != nil {
		return fmt.Errorf("the query fails: %w", err)
	}
	n := len(statement.Fields)
	columns, fields, formats := make([]*postgresType, n), make([]schema.Field, n), make([]int16, n)
	for i, f := range statement.Fields {
		if columns[i], err = typeOf(ctx, conn, f.DataTypeOID, f.TypeModifier); err != nil {
			return err
		}
		fields[i], formats[i] = schema.Field{Name: f.Name, DType: columns[i].dtype()}, columns[i].format
	}
	if err := d.begin(fields); err != nil {
		return err
	}
	result := conn.PgConn().ExecParams(ctx, query, nil, nil, nil, formats)
	for result.NextRow() {
		values := result.Values()
		if err := d.add(func(line []byte, i int) ([]byte, error) { return columns[i].appendValue(line, values[i]) }); err != nil {
			return errors.Join(err, conn.PgConn().Conn().Close()) // or closing would wait for the other rows
		}
	}
	_, err = result.Close()
	if _, isLong := errors.AsType[*pgproto3.ExceededMaxBodyLenErr](err); isLong {
		return fmt.Errorf("result row %d: %w", d.rows.Load()+1, errLongRow)
	} else if err != nil {
		return fmt.Errorf("the query fails: %w", err)
	}
	return d.out.Flush()
}
