package database

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"math"
	"net/url"
	"regexp"
	"strconv"
	"strings"

	"modernc.org/sqlite"
	sqlite3 "modernc.org/sqlite/lib"

	"github.com/flightsrv/flightsrv/convert/internal/reading"
	"github.com/flightsrv/flightsrv/internal/fault"
	"github.com/flightsrv/flightsrv/schema"
)

// SQLite runs a query that can neither write nor open another file. Without one, it reads the only table.
// It may take so many bytes of memory, and temporary files for as long as checkDisk allows.
func (d *Dump) SQLite(ctx context.Context, path, query string, memory int64, checkDisk func(used, free int64) error) error {
	limitMemory(memory)
	location := url.URL{Scheme: "file", Path: path, RawQuery: "mode=ro&_pragma=query_only(1)&_pragma=busy_timeout(30000)"}
	db, err := sql.Open("sqlite", location.String())
	if err != nil {
		return err
	}
	defer db.Close()
	conn, err := db.Conn(ctx)
	if err != nil {
		return err
	}
	defer conn.Close()
	for limit, value := range map[int]int{sqlite3.SQLITE_LIMIT_ATTACHED: 0, sqlite3.SQLITE_LIMIT_LENGTH: reading.MaxRecordBytes} {
		if _, err := sqlite.Limit(conn, limit, value); err != nil {
			return err
		}
	}
	if query == "" {
		query, err = onlyTable(ctx, conn)
	} else {
		query, err = onlyStatement(query)
	}
	if err != nil {
		return err
	}
	stop := d.watch(ctx, conn, memory, checkDisk)
	err = d.readSQLite(ctx, conn, query)
	interruption := stop()
	switch failure, ok := errors.AsType[*sqlite.Error](err); {
	case !ok:
		return err
	case ctx.Err() != nil || interruption != nil:
		return cmp.Or(ctx.Err(), interruption)
	case failure.Code() == sqlite3.SQLITE_NOMEM:
		return errMemory(memory)
	case failure.Code() == sqlite3.SQLITE_TOOBIG:
		return errLongRow
	}
	return fmt.Errorf("the query, which must be one SELECT, fails: %w", err)
}

// quotedOrComment matches the parts of a query where a semicolon does not end it.
var quotedOrComment = regexp.MustCompile(`(?s)'[^']*'|"[^"]*"|\x60[^\x60]*\x60|\[[^\]]*\]|--[^\n]*|/\*.*?(\*/|$)`)

// onlyStatement returns a query without its closing semicolon. The driver would run whatever follows one.
func onlyStatement(query string) (string, error) {
	bare := quotedOrComment.ReplaceAllStringFunc(query, func(s string) string { return strings.Repeat(" ", len(s)) })
	first, rest, _ := strings.Cut(bare, ";")
	if strings.Trim(rest, "; \t\r\n") != "" {
		return "", errors.New("the query must be one SELECT; leave out what follows its semicolon")
	}
	return query[:len(first)], nil
}

func onlyTable(ctx context.Context, conn *sql.Conn) (query string, _ error) {
	var count int
	var names sql.NullString
	err := conn.QueryRowContext(ctx, `SELECT count(*), group_concat('"' || replace(name, '"', '""') || '"', ', ') FROM sqlite_schema
		WHERE type IN ('table', 'view') AND name NOT GLOB 'sqlite_*'`).Scan(&count, &names)
	if err == nil && count != 1 {
		err = fault.Errorf("it has %d tables and views (%.200s); say which rows with %s", count, names.String, fault.Option("query"))
	}
	return "SELECT * FROM " + names.String, err
}

// sqliteColumn records what a column has held, since SQLite does not enforce types.
type sqliteColumn struct {
	isBool        bool // it is declared so, and has held only 0 and 1
	blobs, others bool
}

func (d *Dump) readSQLite(ctx context.Context, conn *sql.Conn, query string) error {
	declared, err := describe(ctx, conn, query)
	if err != nil {
		return err
	}
	n := len(declared)
	fields, columns, names := make([]schema.Field, n), make([]sqliteColumn, n), make([]string, n)
	values, targets := make([]any, n), make([]any, n)
	for i, t := range declared {
		fields[i].Name, columns[i].isBool, names[i], targets[i] = t.Name(), strings.HasPrefix(t.DatabaseTypeName(), "BOOL"), "c"+strconv.Itoa(i), &values[i]
	}
	if err := d.begin(fields); err != nil {
		return err
	}
	// A plus sign changes no value, but hides the declared type, so the driver does not parse text as times.
	rows, err := conn.QueryContext(ctx, fmt.Sprintf("WITH flightsrv_result(%s) AS (%s\n) SELECT +%s FROM flightsrv_result", strings.Join(names, ","), query, strings.Join(names, ",+")))
	if err != nil {
		return err
	}
	defer rows.Close()
	for err == nil && rows.Next() {
		if err = rows.Scan(targets...); err == nil {
			err = d.add(func(line []byte, i int) ([]byte, error) { return columns[i].appendValue(line, values[i]) })
		}
	}
	for i, c := range columns {
		if c.blobs {
			fields[i].DType = reading.Base64
		} else if c.isBool {
			fields[i].DType = schema.Bool
		}
	}
	return cmp.Or(err, rows.Err(), d.out.Flush())
}

func describe(ctx context.Context, conn *sql.Conn, query string) ([]*sql.ColumnType, error) {
	rows, err := conn.QueryContext(ctx, "SELECT * FROM ("+query+"\n) LIMIT 0")
	if err != nil {
		return nil, err
	}
	defer rows.Close()
	return rows.ColumnTypes()
}

func (c *sqliteColumn) appendValue(line []byte, value any) ([]byte, error) {
	if value == nil {
		return append(line, "null"...), nil
	}
	_, isBlob := value.([]byte)
	if c.blobs, c.others = c.blobs || isBlob, c.others || !isBlob; c.blobs && c.others {
		return nil, errors.New("it holds both blobs and other values; CAST it to one type")
	}
	n, isInteger := value.(int64)
	c.isBool = c.isBool && isInteger && (n == 0 || n == 1)
	switch v := value.(type) {
	case []byte:
		return appendBytes(line, v), nil
	case string:
		return appendString(line, v), nil
	case float64:
		if v == math.Trunc(v) && math.Abs(v) < 1e15 { // it must not look like an integer
			return strconv.AppendFloat(line, v, 'f', 1, 64), nil
		}
		return strconv.AppendFloat(line, v, 'g', -1, 64), nil
	case int64:
		return strconv.AppendInt(line, v, 10), nil
	}
	return nil, fmt.Errorf("the driver gives a %T", value)
}
