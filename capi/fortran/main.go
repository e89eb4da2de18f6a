// Fortran writes GASPI's Fortran modules, and the C functions that they bind to, from the declarations in the C headers.
//
//	go run ./capi/fortran INCLUDE_FOLDER MODULES.f90 BINDINGS.c
//
// The modules cannot bind to the library's own functions. GPI-2's kinds are not C's types: all are signed, and a timeout
// has 32 bits. So each call goes through a function that takes what Fortran passes, and leaves the conversion to C.
package main

import (
	"cmp"
	_ "embed"
	"errors"
	"fmt"
	"log"
	"os"
	"path/filepath"
	"regexp"
	"strings"
)

//go:embed modules.f90.in
var pattern string

// A kind is a C type as Fortran has it, and the C type in which a value of it arrives.
type kind struct{ fortran, c string }

var kinds = map[string]kind{
	"float":                    {"real(gaspi_float)", ""},
	"gaspi_float":              {"real(gaspi_float)", ""},
	"gaspi_uchar":              {"integer(c_signed_char)", "signed char"},
	"gaspi_config_t":           {"type(gaspi_config_t)", ""},
	"gaspi_reduce_operation_t": {"type(c_funptr)", ""},
}

func init() {
	for c, names := range map[string]string{
		"signed char": "group queue_id segment_id",
		"short":       "rank",
		"int":         "return timeout number notification_id notification statistic_counter memory_description",
		"long":        "size alloc offset atomic_value cycles",
	} {
		for name := range strings.FieldsSeq(names) {
			kinds["gaspi_"+name+"_t"] = kind{"integer(gaspi_" + name + "_t)", c}
		}
	}
	for name := range strings.FieldsSeq("operation datatype network") {
		kinds["gaspi_"+name+"_t"] = kind{"integer(gaspi_int)", "int"}
	}
	for name := range strings.FieldsSeq("pointer const_pointer reduce_state state_vector string") {
		kinds["gaspi_"+name+"_t"] = kind{"type(c_ptr)", ""}
	}
}

var (
	prototype   = regexp.MustCompile(`(?m)^(\w+) (gaspi_\w+)\(([^;]*)\);`)
	parameter   = regexp.MustCompile(`^(\w+) (\*?)(\w+)(\[\])?$`)
	enumeration = regexp.MustCompile(`typedef enum \{([^}]*)\}`) // not the allocation policies, which have a tag
)

type generator struct {
	include  string
	bindings strings.Builder
	err      error
}

func (g *generator) read(header string) string {
	text, err := os.ReadFile(filepath.Join(g.include, header))
	g.err = cmp.Or(g.err, err)
	return string(text)
}

func (g *generator) kind(name string) kind {
	k, known := kinds[name]
	if !known {
		g.err = cmp.Or(g.err, fmt.Errorf("the type %q has no Fortran kind", name))
	}
	return k
}

func (g *generator) constants(header string) string {
	var b strings.Builder
	for _, enum := range enumeration.FindAllStringSubmatch(g.read(header), -1) {
		b.WriteString("  enum, bind(C)\n")
		for constant := range strings.SplitSeq(enum[1], ",") {
			fmt.Fprintf(&b, "    enumerator :: %s\n", strings.TrimSpace(constant))
		}
		b.WriteString("  end enum\n")
	}
	return b.String()
}

// calls declares a header's functions, but for those that the pattern has written out.
func (g *generator) calls(header string) string {
	var b strings.Builder
	for _, call := range prototype.FindAllStringSubmatch(g.read(header), -1) {
		if !strings.Contains(pattern, `name="yonder_fortran_`+call[2]+`"`) {
			g.call(&b, call[1], call[2], call[3])
		}
	}
	return b.String()
}

func (g *generator) call(b *strings.Builder, result, name, parameters string) {
	var names, declared, received []string
	for text := range strings.SplitSeq(parameters, ",") {
		text = strings.TrimSpace(text)
		p := parameter.FindStringSubmatch(text)
		if p == nil {
			if text != "void" {
				g.err = cmp.Or(g.err, fmt.Errorf("%s: the parameter %q has no Fortran form", name, text))
			}
			continue
		}
		k := g.kind(p[1])
		switch {
		case p[4] != "":
			k.fortran = "type(c_ptr), value"
		case p[2] == "":
			k.fortran, text = k.fortran+", value", cmp.Or(k.c, p[1])+" "+p[3]
		}
		names, declared, received = append(names, p[3]), append(declared, k.fortran+" :: "+p[3]), append(received, text)
	}
	procedure, clause, action := "subroutine", "", ""
	if result != "void" {
		procedure, clause, action = "function", "result(res) ", "return "
		declared = append(declared, g.kind(result).fortran+" :: res")
	}
	fmt.Fprintf(b, "    %s %s(%s) &\n        %sbind(C, name=\"yonder_fortran_%s\")\n      import\n      %s\n    end %[1]s\n",
		procedure, name, strings.Join(names, ", &\n        "), clause, name, strings.Join(declared, "\n      "))
	fmt.Fprintf(&g.bindings, "%s yonder_fortran_%s(%s) { %s%[2]s(%[5]s); }\n",
		result, name, cmp.Or(strings.Join(received, ", "), "void"), action, strings.Join(names, ", "))
}

func main() {
	if len(os.Args) != 4 {
		log.Fatal("usage: fortran INCLUDE_FOLDER MODULES.f90 BINDINGS.c")
	}
	g := generator{include: os.Args[1]}
	g.bindings.WriteString("#include \"GASPI_Ext.h\"\n\n")
	modules := strings.NewReplacer(
		"!constants GASPI_types.h\n", g.constants("GASPI_types.h"),
		"!calls GASPI.h\n", g.calls("GASPI.h"),
		"!calls GASPI_Ext.h\n", g.calls("GASPI_Ext.h"),
	).Replace(pattern)
	if g.err == nil {
		g.err = errors.Join(os.WriteFile(os.Args[2], []byte(modules), 0o644), os.WriteFile(os.Args[3], []byte(g.bindings.String()), 0o644))
	}
	if g.err != nil {
		log.Fatal(g.err)
	}
}
