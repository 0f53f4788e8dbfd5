package jinja

// typeTests are the tests, as in "x is string", that take no argument.
var typeTests = map[string]func(value) bool{
	"undefined": is[undefined], "none": is[none], "boolean": is[boolean], "integer": is[integer], "float": is[float],
	"mapping": is[*dict], "escaped": is[markup],

	"defined":  func(v value) bool { return !is[undefined](v) },
	"true":     func(v value) bool { return v == boolean(true) },
	"false":    func(v value) bool { return v == boolean(false) },
	"string":   func(v value) bool { return is[str](plain(v)) },
	"number":   func(v value) bool { return is[integer](v) || is[float](v) || is[boolean](v) },
	"callable": func(v value) bool { return is[*function](v) || is[undefined](v) },
	"iterable": isIterable,
	"sequence": func(v value) bool { return isIterable(v) && v.typeName() != "generator" },
}

func isIterable(v value) bool {
	return is[str](plain(v)) || is[*list](v) || is[*dict](v) || is[undefined](v)
}

// comparisonTests give the operator that each name stands for.
var comparisonTests = map[string]string{
	"==": "==", "eq": "==", "equalto": "==", "!=": "!=", "ne": "!=", "in": "in",
	"<": "<", "lt": "<", "lessthan": "<", "<=": "<=", "le": "<=",
	">": ">", "gt": ">", "greaterthan": ">", ">=": ">=", "ge": ">=",
}

func applyTest(c *call) bool {
	if test, ok := typeTests[c.name]; ok {
		return test(c.subject)
	}
	if operator, ok := comparisonTests[c.name]; ok {
		return c.holds(operator, c.subject, c.only())
	}
	divisibleBy := func(n value) bool { return !truthy(c.calculate("%", c.subject, n)) }
	switch c.name {
	case "sameas":
		return c.subject.typeName() == c.only().typeName() && c.equal(c.subject, c.only())
	case "divisibleby":
		return divisibleBy(c.only())
	case "even":
		return divisibleBy(integer(2))
	case "odd":
		return !divisibleBy(integer(2))
	case "lower":
		return hasCase(c.text(c.subject), lower)
	case "upper":
		return hasCase(c.text(c.subject), upper)
	}
	c.fail("the test %q is not supported", c.name)
	return false
}
