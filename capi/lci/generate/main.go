// Generate writes the repetitive parts of lci.hpp and liblci, from the table in api.txt.
//
//	generate TABLE HEADER-FOLDER SOURCE-FOLDER
package main

import (
	_ "embed"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"text/template"
)

//go:embed patterns.tmpl
var patterns string

// A field is an attribute, an argument or an option.
type field struct {
	Type, Name, Default string
	Trailing            bool // call_impl has its default too
}

// An entry is an enumeration, a resource or an operation.
type entry struct {
	Type, Name        string
	Values            []string
	Arguments, Fields []field
}

// All returns the arguments and then the options.
func (e entry) All() []field { return slices.Concat(e.Arguments, e.Fields) }

type table struct {
	Enums, Resources, Operations []entry
	Defaults                     []field // the attributes that have a global default
	groups                       map[string][]field
}

var (
	entryForm = regexp.MustCompile(`^(enum|resource|group|op) (?:([^:(]+) )?(\w+)(?:\(([^)]*)\))?:(.*)$`)
	fieldForm = regexp.MustCompile(`^(\+?)([^=]+) (\w+)(?: = (.+))?$`)
	named     = []field{{Type: "const char*", Name: "name", Default: "DEFAULT_NAME"}, {Type: "void*", Name: "user_context", Default: "nullptr"}}
)

func (t *table) fields(list string) (fields []field, err error) {
	for text := range strings.SplitSeq(list, ";") {
		text = strings.TrimSpace(text)
		if group, ok := t.groups[text]; ok {
			fields = append(fields, group...)
		} else if m := fieldForm.FindStringSubmatch(text); m != nil {
			fields = append(fields, field{m[2], m[3], m[4], m[1] != ""})
		} else if text != "" {
			return nil, fmt.Errorf("%q is neither a declaration nor a group", text)
		}
	}
	return fields, nil
}

func (t *table) add(line string) (err error) {
	m := entryForm.FindStringSubmatch(line)
	if m == nil {
		return errors.New("it is not an entry")
	}
	e := entry{Type: m[2], Name: m[3]}
	if m[1] == "enum" {
		e.Values = strings.Fields(m[5])
		t.Enums = append(t.Enums, e)
		return nil
	}
	if e.Fields, err = t.fields(m[5]); err != nil {
		return err
	}
	switch m[1] {
	case "group":
		t.groups["@"+e.Name] = e.Fields
	case "resource":
		var options []field
		for _, f := range e.Fields {
			if f.Default != "" {
				t.Defaults = append(t.Defaults, f)
				options = append(options, field{Type: f.Type, Name: f.Name, Default: "default_attr()." + f.Name})
			}
		}
		t.groups["@"+e.Name], e.Fields = append(options, named...), append(e.Fields, named...)
		t.Resources = append(t.Resources, e)
	default:
		e.Arguments, err = t.fields(m[4])
		t.Operations = append(t.Operations, e)
	}
	return err
}

func generate(tablePath, headers, sources string) error {
	text, err := os.ReadFile(tablePath)
	if err != nil {
		return err
	}
	t := table{groups: map[string][]field{}}
	for line := range strings.Lines(strings.ReplaceAll(string(text), "\n\t", " ")) {
		if line = strings.TrimSpace(line); line != "" && line[0] != '#' {
			if err := t.add(line); err != nil {
				return fmt.Errorf("%s: %s: %w", tablePath, line, err)
			}
		}
	}
	all := template.Must(template.New("").Funcs(template.FuncMap{"upper": strings.ToUpper}).Parse(patterns))
	for name, folder := range map[string]string{"lci_binding_pre.hpp": headers, "lci_binding_post.hpp": headers, "lci_binding.inc": sources} {
		var out strings.Builder
		if err := all.ExecuteTemplate(&out, name, t); err != nil {
			return err
		}
		if err := os.WriteFile(filepath.Join(folder, name), []byte(out.String()), 0o644); err != nil {
			return err
		}
	}
	return nil
}

func main() {
	if len(os.Args) != 4 {
		fmt.Fprintln(os.Stderr, "usage: generate TABLE HEADER-FOLDER SOURCE-FOLDER")
		os.Exit(2)
	}
	if err := generate(os.Args[1], os.Args[2], os.Args[3]); err != nil {
		fmt.Fprintln(os.Stderr, "generate:", err)
		os.Exit(1)
	}
}
