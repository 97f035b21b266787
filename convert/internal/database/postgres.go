package database

import (
	"cmp"
	"context"
	"encoding/hex"
	"errors"
	"fmt"
	"net"
	"slices"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgtype"

	"github.com/flightsrv/flightsrv/convert/internal/reading"
	"github.com/flightsrv/flightsrv/internal/files"
	"github.com/flightsrv/flightsrv/schema"
)

const (
	connectTimeout = 30 * time.Second
	// The values come as text, so that types of every kind have a form.
	begin = `BEGIN READ ONLY; SET LOCAL DateStyle = ISO; SET LOCAL extra_float_digits = 3; SET LOCAL bytea_output = hex; SET LOCAL client_encoding = UTF8`
	// The name of a type, or of its elements if it is an array.
	typeName = `SELECT coalesce(e.typname, t.typname)::text, e.oid IS NOT NULL FROM pg_catalog.pg_type t
		LEFT JOIN pg_catalog.pg_type e ON e.typarray = t.oid AND e.typdelim = ',' WHERE t.oid = $1`
)

// dtypes leaves out the types that are read as text. The values of a numeric without a scale settle its dtype.
var dtypes = map[string]schema.DType{
	"bool": schema.Bool, "int2": "int16", "int4": schema.Int32, "int8": schema.Int64, "oid": "uint32", "float4": "float32", "float8": schema.Float64,
	"numeric": "", "bytea": reading.Base64, "date": "date32", "time": "time64[us]", "timestamp": "timestamp[us]", "timestamptz": "timestamp[us, tz=UTC]",
	"vector": "float32", "halfvec": "float16", // pgvector's
}

func configOf(location string) (*pgx.ConnConfig, error) {
	url, err := files.ConnectionURL(location)
	if err != nil {
		return nil, err
	}
	config, err := pgx.ParseConfig(url)
	if err != nil { // its text may quote the URL
		return nil, files.ErrDatabaseURL
	}
	return config, nil
}

// Identity returns all that settles which tables a query sees, also what the environment adds to a URL. It holds no password.
func Identity(location, thisHost string) (string, error) {
	if !files.IsDatabase(location) {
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
		return errors.New("it is a database; say which rows with --query, as in 'SELECT * FROM samples'")
	}
	config.ConnectTimeout, config.DefaultQueryExecMode = cmp.Or(config.ConnectTimeout, connectTimeout), pgx.QueryExecModeExec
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
	columns, fields := make([]postgresColumn, len(statement.Fields)), make([]schema.Field, len(statement.Fields))
	for i, f := range statement.Fields {
		if err := conn.QueryRow(ctx, typeName, f.DataTypeOID).Scan(&columns[i].kind, &columns[i].isArray); err != nil {
			return err
		}
		columns[i].types, fields[i] = conn.TypeMap(), schema.Field{Name: f.Name, DType: columns[i].dtype(f)}
	}
	if err := d.begin(fields); err != nil {
		return err
	}
	result := conn.PgConn().ExecParams(ctx, query, nil, nil, nil, nil)
	for result.NextRow() {
		values := result.Values()
		if err := d.add(func(line []byte, i int) ([]byte, error) { return columns[i].appendValue(line, values[i]) }); err != nil {
			return errors.Join(err, conn.PgConn().Conn().Close()) // or closing would wait for the other rows
		}
	}
	if _, err := result.Close(); err != nil {
		return fmt.Errorf("the query fails: %w", err)
	}
	return d.out.Flush()
}

type postgresColumn struct {
	kind    string
	isArray bool
	types   *pgtype.Map
}

func (c postgresColumn) dtype(f pgconn.FieldDescription) schema.DType {
	if packed := f.TypeModifier - 4; c.kind == "numeric" && packed >= 0 {
		for _, bits := range []int{128, 256} {
			if dtype := schema.DType(fmt.Sprintf("decimal%d(%d, %d)", bits, packed>>16, packed&0xffff)); dtype.Arrow() != nil {
				return dtype
			}
		}
	}
	dtype, known := dtypes[c.kind]
	if !known && !c.isArray {
		return schema.String
	}
	return dtype
}

func (c postgresColumn) appendValue(line, value []byte) ([]byte, error) {
	if value == nil {
		return append(line, "null"...), nil
	} else if !c.isArray {
		return c.appendElement(line, string(value))
	}
	var elements pgtype.Array[pgtype.Text]
	if err := c.types.Scan(pgtype.TextArrayOID, pgtype.TextFormatCode, value, &elements); err != nil {
		return nil, err
	}
	return c.appendArray(line, elements.Dims, elements.Elements)
}

func (c postgresColumn) appendArray(line []byte, dims []pgtype.ArrayDimension, elements []pgtype.Text) (_ []byte, err error) {
	if len(elements) == 0 {
		return append(line, "[]"...), nil
	}
	separator := byte('[')
	for part := range slices.Chunk(elements, len(elements)/int(dims[0].Length)) {
		switch line, separator = append(line, separator), ','; {
		case len(dims) > 1:
			line, err = c.appendArray(line, dims[1:], part)
		case part[0].Valid:
			line, err = c.appendElement(line, part[0].String)
		default:
			line = append(line, "null"...)
		}
		if err != nil {
			return nil, err
		}
	}
	return append(line, ']'), nil
}

func (c postgresColumn) appendElement(line []byte, value string) ([]byte, error) {
	switch {
	case c.kind == "bytea":
		data, err := hex.DecodeString(strings.TrimPrefix(value, `\x`))
		return appendBytes(line, data), err
	case c.kind == "numeric", dtypes[c.kind].IsNumber():
		return append(line, value...), nil
	}
	return appendString(line, value), nil
}
