package capability

import (
	_ "embed"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"

	"github.com/seam/seam/internal/formats/datafile"
	"github.com/seam/seam/ir"
)

//go:embed table.yaml
var builtinText []byte

// table is a capability file. Its header in table.yaml describes the fields.
type table struct {
	Sources map[string]string `yaml:"sources"`
	Ops     []row             `yaml:"ops"`
	Rules   []rule            `yaml:"rules"`

	rows  map[string]*row    // by op
	rules map[string][]*rule // by op, in the file's order
}

// row gives the types and ranks that the HTP takes for some ops.
type row struct {
	Line        datafile.Line
	Ops         string   `yaml:"op"`
	Rank5       string   `yaml:"rank5"`
	Rank4       string   `yaml:"rank4"`
	TypeFrom    int      `yaml:"type_from"`
	Constant    []int    `yaml:"constant"`
	Settings    []int    `yaml:"settings"`
	Unit        unitKind `yaml:"unit"`
	WithoutFP16 bool     `yaml:"without_fp16"`
	Source      string   `yaml:"source"`

	limits map[class]int
}

// unitKind says when the provider makes a QDQ unit of an op.
type unitKind string

const (
	sameTypeUnit     unitKind = ""
	sameEncodingUnit unitKind = "same-encoding"
	weightedUnit     unitKind = "weighted"
	productUnit      unitKind = "product"
	noUnit           unitKind = "never"
)

func (r *row) limit(c class) (rank int, known bool) {
	rank, known = r.limits[c]
	return rank, known
}

func (r *row) classes() string { return strings.Join(strings.Fields(r.Rank5+" "+r.Rank4), ", ") }

// rule refuses, or warns of, the nodes that meet all its conditions.
type rule struct {
	Line    datafile.Line
	ID      string   `yaml:"id"`
	Ops     string   `yaml:"op"`
	When    []string `yaml:"when"`
	Early   bool     `yaml:"before_types"`
	Refusal string   `yaml:"refusal"`
	Hazard  string   `yaml:"hazard"`
	Remedy  string   `yaml:"remedy"`
	Source  string   `yaml:"source"`

	terms []term
}

// effect orders the rules: those that go before a row's types and ranks, then refusals, then hazards.
type effect int

const (
	beforeTypes effect = iota
	refusal
	hazard
)

func (r *rule) effect() effect {
	switch {
	case r.Early:
		return beforeTypes
	case r.Hazard != "":
		return hazard
	}
	return refusal
}

var builtin = sync.OnceValue(func() *table {
	t, err := parseTable("table.yaml", builtinText)
	if err != nil {
		panic(err) // embedded, and read by every test
	}
	return t
})

func loadTable(path string) (*table, error) {
	text, err := datafile.Read(path)
	if err != nil {
		return nil, fmt.Errorf("cannot read the target's op_table: %w", err)
	}
	return parseTable(path, text)
}

func parseTable(name string, text []byte) (*table, error) {
	file, err := datafile.Parse(name, text)
	if err != nil {
		return nil, err
	}
	t := &table{rows: map[string]*row{}, rules: map[string][]*rule{}}
	if err := datafile.Decode(file, t); err != nil {
		return nil, err
	}
	if len(t.Ops) == 0 {
		return nil, file.Errorf("ops", "ops must list the ops that the HTP takes")
	}
	for i := range t.Ops {
		if err := t.addRow(&t.Ops[i]); err != nil {
			return nil, file.ErrorAt(t.Ops[i].Line, "%v", err)
		}
	}
	for i := range t.Rules {
		if err := t.addRule(&t.Rules[i]); err != nil {
			return nil, file.ErrorAt(t.Rules[i].Line, "%v", err)
		}
	}
	return t, nil
}

func (t *table) addRow(r *row) error {
	if !slices.Contains([]unitKind{sameTypeUnit, sameEncodingUnit, weightedUnit, productUnit, noUnit}, r.Unit) {
		return fmt.Errorf("unit is %q; it may be %s, %s, %s or %s", r.Unit, sameEncodingUnit, weightedUnit, productUnit, noUnit)
	}
	if slices.Min(slices.Concat(r.Constant, r.Settings, []int{r.TypeFrom})) < 0 {
		return fmt.Errorf("inputs are numbered from 0")
	}
	r.limits = map[class]int{}
	for i, list := range []string{r.Rank4, r.Rank5} {
		for name := range strings.FieldsSeq(list) {
			if err := checkClass(name); err != nil {
				return err
			}
			r.limits[class(name)] = 4 + i
		}
	}
	for name := range strings.FieldsSeq(r.Ops) {
		if t.rows[name] != nil {
			return fmt.Errorf("%s already has a row, at line %d", name, t.rows[name].Line)
		}
		t.rows[name] = r
	}
	return nil
}

func checkClass(name string) error {
	var d ir.DType
	if class(name) != float && d.UnmarshalText([]byte(strings.TrimPrefix(name, "q"))) != nil {
		return fmt.Errorf("unknown type %q; types are written as float, qu8, qi16, i32, bool", name)
	}
	return nil
}

func (t *table) addRule(r *rule) error {
	if r.ID == "" || (r.Refusal == "") == (r.Hazard == "") {
		return fmt.Errorf("a rule needs an id, and either a refusal or a hazard")
	}
	for _, text := range r.When {
		parsed, err := parseTerm(text)
		if err != nil {
			return err
		}
		r.terms = append(r.terms, parsed)
	}
	for _, match := range placeholder.FindAllStringSubmatch(r.Refusal+r.Hazard, -1) {
		if _, err := factNamed(match[1]); err != nil {
			return err
		}
	}
	names := strings.Fields(r.Ops)
	if len(names) == 0 {
		names = slices.Collect(maps.Keys(t.rows))
	}
	for _, name := range names {
		if t.rows[name] == nil {
			return fmt.Errorf("%s has no row under ops", name)
		}
		t.rules[name] = append(t.rules[name], r)
	}
	return nil
}
