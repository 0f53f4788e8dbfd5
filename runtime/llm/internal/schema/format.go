package schema

import (
	"fmt"
	"strings"
)

const (
	datePattern = `[12]\d{3}-((0[1-9]|1[0-2])-(0[1-9]|1\d|2[0-8])|(0[13-9]|1[0-2])-(29|30)|(0[13578]|1[02])-31)` +
		`|(19|20)(0[48]|[2468][048]|[13579][26])-02-29`
	timePattern = `([01]\d|2[0-3]):[0-5]\d:[0-5]\d(\.\d{1,6})?(Z|[+-]([01]\d|2[0-3]):[0-5]\d)`
	bytePattern = `(25[0-5]|2[0-4]\d|1\d\d|[1-9]?\d)`

	labelTail   = `(-?[a-z0-9]){0,24}`
	hostPattern = `([a-z0-9]` + labelTail + `\.){0,4}[a-z]` + labelTail
	mailPattern = `\w{1,30}([.+-]\w{1,30})?@([a-z0-9]{1,30}[.-]){0,2}[a-z0-9]{1,30}\.[a-z]{2,10}`

	// The parts of a URI, from RFC 3986.
	plainCharacter = `([\w.~!$&'()*+,;=@-]|%[0-9A-Fa-f]{2})`
	pathCharacter  = `(` + plainCharacter + `|:)`
	segments       = `(/` + pathCharacter + `*)*`
	authority      = `//([\w.~-]+(:[\w.~-]*)?@)?[\w.~-]*(:\d{1,5})?`
	query          = `(\?(` + pathCharacter + `|[/?])*)?(#(` + pathCharacter + `|[/?])*)?`
	uriPattern     = `[A-Za-z][A-Za-z0-9+.-]*:(` + authority + `|/?` + pathCharacter + `+)` + segments + query
	linkPattern    = uriPattern + `|((` + authority + `|/?` + plainCharacter + `+)` + segments + `|/)?` + query

	pointerPattern = `(/([^/~]|~[01])*)*`
	// The parts of a duration, from RFC 3339.
	amount = `\d{1,6}`
	hours  = `T(` + amount + `H(` + amount + `M(` + amount + `S)?)?|` + amount + `M(` + amount + `S)?|` + amount + `S)`
	days   = `(` + amount + `Y(` + amount + `M(` + amount + `D)?)?|` + amount + `M(` + amount + `D)?|` + amount + `D)`
)

// formats holds a pattern for the usual values of each format that JSON Schema defines, or none
// where no pattern can do. Any other format is an annotation.
var formats = map[string]string{
	"date":                  datePattern,
	"time":                  timePattern,
	"date-time":             "(" + datePattern + ")T" + timePattern,
	"duration":              "P(" + days + "(" + hours + ")?|" + hours + "|" + amount + "W)",
	"uuid":                  `[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}`,
	"email":                 mailPattern,
	"idn-email":             mailPattern,
	"hostname":              hostPattern,
	"idn-hostname":          hostPattern,
	"ipv4":                  bytePattern + `(\.` + bytePattern + `){3}`,
	"ipv6":                  ipv6Pattern(),
	"uri":                   uriPattern,
	"iri":                   uriPattern,
	"uri-reference":         linkPattern,
	"iri-reference":         linkPattern,
	"uri-template":          `([\w.~:/?#@!$&()*+,;=-]|\{[+#./;?&]?[A-Za-z]\w*(,[A-Za-z]\w*)*\})*`,
	"json-pointer":          pointerPattern,
	"relative-json-pointer": `[1-9]?\d(#|` + pointerPattern + `)`,
	"regex":                 "",
}

// ipv6Pattern takes eight groups, or at most seven around a double colon.
func ipv6Pattern() string {
	const group = `[0-9a-f]{1,4}`
	groups := func(least, most int) string {
		return fmt.Sprintf(`%s(:%s){%d,%d}`, group, group, least-1, most-1)
	}
	forms := []string{groups(8, 8), "::(" + groups(1, 7) + ")?", groups(7, 7) + "::"}
	for left := 1; left < 7; left++ {
		forms = append(forms, groups(left, left)+"::("+groups(1, 7-left)+")?")
	}
	return strings.Join(forms, "|")
}
