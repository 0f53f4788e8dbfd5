package capability

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// term is one condition of a rule: "[not] FACT [= != < > VALUE...]". A fact is a list of words,
// and the comparison must hold for one of them. A bare fact holds if its list is not empty.
type term struct {
	negated  bool
	fact     fact
	relation string
	words    []string
	number   float64
}

func parseTerm(text string) (t term, err error) {
	rest, negated := strings.CutPrefix(text, "not ")
	fields := strings.Fields(rest)
	if len(fields) == 0 || len(fields) == 2 {
		return t, fmt.Errorf("condition %q is not of the form \"[not] FACT [= != < > VALUE...]\"", text)
	}
	t.negated = negated
	if t.fact, err = factNamed(fields[0]); err != nil || len(fields) == 1 {
		return t, err
	}
	t.relation, t.words = fields[1], fields[2:]
	switch t.relation {
	case "=", "!=":
	case "<", ">":
		if t.number, err = strconv.ParseFloat(strings.Join(t.words, " "), 64); err != nil {
			return t, fmt.Errorf("condition %q must end in one number", text)
		}
	default:
		return t, fmt.Errorf("condition %q compares by %q; use =, !=, < or >", text, t.relation)
	}
	return t, nil
}

func (t term) holds(s *subject) bool { return slices.ContainsFunc(t.fact(s), t.matches) != t.negated }

func (t term) matches(word string) bool {
	switch t.relation {
	case "":
		return true
	case "=", "!=":
		return slices.Contains(t.words, word) == (t.relation == "=")
	}
	x, err := strconv.ParseFloat(word, 64)
	return err == nil && x != t.number && (x < t.number) == (t.relation == "<")
}

var placeholder = regexp.MustCompile(`\{([^{}]*)\}`)

// fill replaces each {FACT} in a rule's text.
func (s *subject) fill(text string) string {
	return placeholder.ReplaceAllStringFunc(text, func(match string) string {
		f, _ := factNamed(match[1 : len(match)-1])
		return strings.Join(f(s), ", ")
	})
}
