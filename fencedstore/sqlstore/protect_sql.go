package sqlstore

import (
	"fmt"
	"regexp"
	"strings"
	"unicode/utf8"

	"github.com/fencepost/fencepost/fencedstore/internal/contract"
)

const listProtectedSQL = `
	SELECT format('%I.%I', table_schema, table_name), column_name, name_prefix, is_strict,
		CASE WHEN root IS NULL THEN 'the table has been dropped or renamed'
		ELSE coalesce('no trigger checks ' || "fencepost_gaps"(root), '') END
	FROM "fencepost_protected", to_regclass(format('%I.%I', table_schema, table_name)) AS root
	ORDER BY table_schema, table_name`

// refreshSQL brings the triggers of the protected tables up to date.
const refreshSQL = `SELECT "fencepost_refresh"(root)
FROM "fencepost_protected", to_regclass(format('%I.%I', table_schema, table_name)) AS root
WHERE EXISTS (SELECT FROM "fencepost_triggers"(root) WHERE before_insert AND enabled)`

var ownName = regexp.MustCompile(`"fencepost(_[a-z]+)"`)

// protectionSQL writes the SQL of protected tables for one prefix.
type protectionSQL struct {
	syn    syntax
	prefix string
}

func protectionFor(prefix string) (protectionSQL, error) {
	set, err := contract.Settings{Prefix: prefix}.Resolve()
	if err != nil {
		return protectionSQL{}, err
	}
	syn, err := Postgres.syntax()
	return protectionSQL{syn, set.Prefix}, err
}

// named gives the prefix to the tables and functions in script. Their names
// have no capitals, so none can end a $ALL$, $BODY$ or $N$ quote.
func (p protectionSQL) named(script string) string {
	script = strings.ReplaceAll(script, "\r", "") // a checkout on Windows
	return ownName.ReplaceAllStringFunc(script, func(name string) string {
		return p.syn.table(p.prefix, ownName.FindStringSubmatch(name)[1])
	})
}

// calls returns a statement for each table, which passes its protection to function.
func (p protectionSQL) calls(function string, tables []Protection) (calls []string, err error) {
	for _, t := range tables {
		switch {
		case t.Table == "" || t.Column == "":
			return nil, contract.Invalid("a protection needs a table and a column")
		case len(t.NamePrefix) >= contract.MaxName:
			return nil, contract.Invalid("the name prefix has %d bytes, and a whole name can have %d", len(t.NamePrefix), contract.MaxName)
		}
		args, err := literals(t.Table, t.Column, t.NamePrefix)
		if err != nil {
			return nil, err
		}
		calls = append(calls, fmt.Sprintf("SELECT %s(%s, %t);\n", p.named(function), args, t.Strict))
	}
	return calls, nil
}

func (p protectionSQL) unprotectCalls(tables []string) (calls []string, err error) {
	for _, table := range tables {
		arg, err := literals(table)
		if err != nil {
			return nil, err
		}
		calls = append(calls, fmt.Sprintf("SELECT %s(%s);\n", p.named(`"fencepost_unprotect"`), arg))
	}
	return calls, nil
}

// literals quotes texts as a list of arguments, which mean the same whatever
// standard_conforming_strings is.
func literals(texts ...string) (string, error) {
	quoted := make([]string, len(texts))
	for i, text := range texts {
		if len(text) > contract.MaxName {
			return "", contract.Invalid("%.80q… has %d bytes, which is too long for the name of a table or a column", text, len(text))
		}
		if !utf8.ValidString(text) || strings.ContainsRune(text, 0) {
			return "", contract.Invalid("%.80q is not text that PostgreSQL can hold: it must be UTF-8, with no NUL", text)
		}
		quoted[i] = "'" + strings.ReplaceAll(text, "'", "''") + "'"
		if strings.Contains(text, `\`) {
			quoted[i] = "E" + strings.ReplaceAll(quoted[i], `\`, `\\`)
		}
	}
	return strings.Join(quoted, ", "), nil
}
