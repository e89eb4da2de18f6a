package cli

import (
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"

	"github.com/spf13/pflag"
)

// synonyms are the names that our two commands, Open MPI and MPICH give to one flag.
var synonyms = [][]string{
	{"ranks", "nodes", "np", "n"},
	{"hostfile", "machinefile", "f"},
	{"host", "hosts", "H"},
	{"ppn", "npernode", "N"},
	{"wdir", "wd"},
	{"bind", "bind-to"},
	{"label", "tag-output", "prepend-rank", "l"},
}

// lookUp finds the flag that a word names, with one dash or two. It may be nil.
func lookUp(flags *pflag.FlagSet, word string) *pflag.Flag {
	name, _, _ := strings.Cut(strings.TrimLeft(word, "-"), "=")
	if !isFlag(word) {
		return nil
	}
	if len(name) == 1 && flags.ShorthandLookup(name) != nil {
		return flags.ShorthandLookup(name)
	}
	for _, names := range synonyms {
		if i := slices.IndexFunc(names, func(n string) bool { return flags.Lookup(n) != nil }); i >= 0 && slices.Contains(names, name) {
			name = names[i]
		}
	}
	return flags.Lookup(name)
}

func isFlag(word string) bool { return len(word) > 1 && word[0] == '-' && word != "--" }

// takeFlags sets the flags that words begin with, and returns the rest. Left to itself, pflag would read mpirun's
// -machinefile as -m achinefile.
func takeFlags(flags *pflag.FlagSet, words []string) ([]string, error) {
	for len(words) > 0 && isFlag(words[0]) {
		word, flag := words[0], lookUp(flags, words[0])
		_, value, hasValue := strings.Cut(word, "=")
		switch words = words[1:]; {
		case flag == nil && isGlued(flags, word):
			if err := flags.Parse([]string{word}); err != nil {
				return nil, err
			}
			continue
		case flag == nil:
			return nil, fmt.Errorf("there is no flag %s (see --help)", word)
		case hasValue:
		case flag.NoOptDefVal != "":
			value = flag.NoOptDefVal
		case len(words) == 0 || words[0] == "--" || lookUp(flags, words[0]) != nil:
			return nil, fmt.Errorf("%s needs a value", word)
		case (word == "-env" || flag.Name == "genv") && len(words) > 1 && !strings.Contains(words[0], "="):
			value, words = words[0]+"="+words[1], words[2:] // as MPICH has them
		default:
			value, words = words[0], words[1:]
		}
		if flag.Changed = true; value == "" {
			return nil, fmt.Errorf("%s needs a value", strings.TrimSuffix(word, "="))
		}
		if err := flag.Value.Set(value); err != nil {
			return nil, fmt.Errorf("%s %s: %w", strings.TrimSuffix(word, "="+value), value, err)
		}
	}
	return words, nil
}

// isGlued tells -n4, -xNAME, -mhosts and -Np from another launcher's -nolocal or -mca.
func isGlued(flags *pflag.FlagSet, word string) bool {
	switch word[1] {
	case 'n':
		return strings.Trim(word[2:], "0123456789") == ""
	case 'x':
		return strings.Contains(word, "=") || os.Getenv(word[2:]) != ""
	case 'm', 'b':
		_, err := os.Stat(word[2:])
		return err == nil
	}
	return !slices.ContainsFunc([]byte(word[1:]), func(letter byte) bool {
		flag := flags.ShorthandLookup(string([]byte{letter}))
		return flag == nil || flag.NoOptDefVal == ""
	})
}

// cutCommand parts a program and its arguments from the next program's words, if there are any. A colon is an ordinary
// argument, as in cut -d : -f 1, unless a program or its number of ranks or hosts follows. After -- it always is.
func cutCommand(flags *pflag.FlagSet, words []string) (command, rest []string) {
	if len(words) > 0 && words[0] == "--" {
		return words[1:], nil
	}
	saysWhere := func(word string) bool {
		flag := lookUp(flags, word)
		return flag != nil && (flag.Shorthand == "n" || flag.Name == "host")
	}
	for i, word := range words {
		if word != ":" || i+1 == len(words) {
			continue
		}
		next := words[i+1:]
		if end := slices.Index(next, ":"); end > 0 {
			next = next[:end]
		}
		if _, err := exec.LookPath(next[0]); err == nil || isFlag(next[0]) && slices.ContainsFunc(next, saysWhere) {
			return words[:i], words[i+1:]
		}
	}
	return words, nil
}
