// Package option lets errors, notes and remedies name an option without knowing who set it. A text
// names one as ‹kv-cache›, and whoever shows the text spells that as its user would write it: the
// command as a flag, an SDK as an argument. Its names may change in any release, except those in
// testdata/api.txt.
package option

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
)

var mention = regexp.MustCompile(`‹[a-z][a-z0-9-]*›`)

func nameIn(mention string) string { return strings.Trim(mention, "‹›") }

// Spell puts what spell makes of each option's name in the place where text names it.
func Spell(text string, spell func(name string) string) string {
	return mention.ReplaceAllStringFunc(text, func(m string) string { return spell(nameIn(m)) })
}

// Flag spells an option for the command line.
func Flag(name string) string { return "--" + name }

// Flags is Spell for the command line.
func Flags(text string) string { return Spell(text, Flag) }

// Error is a failure that other options would mend.
type Error struct {
	// Options are the names of those that its message speaks of.
	Options []string
	error
}

func (e *Error) Unwrap() error { return e.error }

// Errorf is fmt.Errorf for a message that names options. It returns an *Error.
func Errorf(format string, args ...any) error {
	e := &Error{error: fmt.Errorf(format, args...)}
	for _, m := range mention.FindAllString(e.Error(), -1) {
		if !slices.Contains(e.Options, nameIn(m)) {
			e.Options = append(e.Options, nameIn(m))
		}
	}
	return e
}
