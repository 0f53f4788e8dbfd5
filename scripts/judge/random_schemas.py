"""Draws JSON schemas in which keywords meet: few names and small numbers, so that parts collide."""

import random
from collections.abc import Callable
from typing import Any

Schema = dict[str, Any]

NAMES = ["a", "b", "c", "kind", 'q"/~é']
TYPES = ["object", "array", "string", "integer", "number", "boolean", "null"]
CONSTANTS: list[Any] = [None, True, False, 0, 1, 1.0, 2, -1, 2.5, 1e3, "", "a", "ab", "b1", "é"]
CONSTANTS += ["2024-02-29", "a\n", [], [1], [1, "a"], {}, {"a": 1}, {"a": "a", "b": None}]
LIMITS = [-10, -1, -0.5, 0, 0.1, 0.3, 1, 2, 2.5, 3, 10, 99.99, 1000, 1e-3, 1e9]
FORMATS = ["date", "time", "date-time", "duration", "uuid", "email", "idn-email", "hostname"]
FORMATS += ["idn-hostname", "ipv4", "ipv6", "uri", "uri-reference", "iri", "iri-reference"]
FORMATS += ["uri-template", "json-pointer", "relative-json-pointer", "regex", "password"]
ATOMS = ["a", "b", "1", "é", "-", " ", '"', ".", r"\.", r"\\", r"\n", r"\u00e9", "^", "$"]
ATOMS += [r"\d", r"\D", r"\w", r"\W", r"\s", r"\S", "[a-c]", "[^a]", r"[^\s,]", r"[\w-]", r"[^\d]"]
QUANTIFIERS = ["", "", "", "?", "*", "+", "{2}", "{1,3}", "{2,}", "+?"]
# Keywords that Seam may refuse, but must not pass over.
RARE: list[Schema] = [
    {"not": {"type": "string"}},
    {"multipleOf": 3},
    {"uniqueItems": True},
    {"minProperties": 1},
    {"maxProperties": 1},
    {"contains": {"const": 1}},
    {"propertyNames": {"maxLength": 1}},
    {"patternProperties": {"^a": False}},
    {"dependentRequired": {"a": ["b"]}},
    {"dependentSchemas": {"a": False}},
    {"if": {"type": "integer"}, "then": {"minimum": 5}},
    {"unevaluatedItems": False},
    {"pattern": r"\bx"},
    {"pattern": "^(?!a).$"},
    {"pattern": "^a{,2}$"},
]


class Draw:
    def __init__(self, seed: int, index: int) -> None:
        self.random = random.Random(f"{seed} {index}")
        self.targets: list[str] = []  # what a $ref may name without a loop in place
        self.definitions = [f"#/$defs/d{i}" for i in range(self.random.choice([0, 0, 1, 2, 3]))]

    def chance(self, p: float) -> bool:
        return self.random.random() < p

    def some(self, options: dict[str, Callable[[], Any]], p: float) -> Schema:
        return {keyword: make() for keyword, make in options.items() if self.chance(p)}

    def document(self) -> Schema:
        definitions = {}
        for target in self.definitions:
            definitions[target.rsplit("/", 1)[1]] = self.schema(2)
            self.targets.append(target)
        return self.keywords(3) | ({"$defs": definitions} if definitions else {})

    def schema(self, depth: int, about: str | None = None) -> Schema | bool:
        return self.chance(0.6) if self.chance(0.04) else self.keywords(depth, about)

    def inner(self, depth: int) -> Schema | bool:
        """The schema of a member or an item, which may refer back to any other."""
        if self.chance(0.08):
            return {"$ref": self.random.choice(["#", *self.definitions])}
        return self.schema(depth - 1)

    def keywords(self, depth: int, about: str | None = None) -> Schema:
        r = self.random
        typ = about or r.choices(TYPES, [5 * depth, 3 * depth, 8, 3, 3, 1, 1])[0]
        schema = self.typed(typ, depth) if self.chance(0.85) else {}
        if self.chance(0.5 if about else 0.9):
            schema["type"] = typ if self.chance(0.85) else sorted({typ, r.choice(TYPES)})
        if self.chance(0.1):
            constants = {"enum": r.sample(CONSTANTS, r.randint(3, 12))}
            schema = schema | constants if self.chance(0.7) else {"const": r.choice(CONSTANTS)}
        for keyword in ("allOf", "anyOf", "oneOf"):
            if depth > 0 and self.chance(0.12):
                same = keyword == "allOf" or self.chance(0.6)
                schema = schema if same else {}
                count = r.randint(2, 3)
                schema[keyword] = [
                    self.schema(depth - 1, typ if same else None) for _ in range(count)
                ]
        if self.targets and self.chance(0.12):
            schema = (schema if self.chance(0.3) else {}) | {"$ref": r.choice(self.targets)}
        if self.chance(0.006):
            schema |= r.choice(RARE)
        return dict(r.sample(list(schema.items()), len(schema)))

    def typed(self, typ: str, depth: int) -> Schema:
        r = self.random
        if typ == "object" and depth >= 0:
            names = r.sample(NAMES, r.randint(0, 3))
            closing = {
                "additionalProperties": lambda: self.chance(0.4) and self.inner(depth),
                "unevaluatedProperties": lambda: self.chance(0.4) and self.inner(depth),
            }
            members = {
                "properties": lambda: {name: self.inner(depth) for name in names},
                "required": lambda: [n for n in NAMES if self.chance(0.6 if n in names else 0.05)],
            }
            return self.some(members, 0.8) | self.some(closing, 0.12)
        if typ == "array" and depth >= 0:
            items = {
                "items": lambda: self.inner(depth),
                "prefixItems": lambda: [self.inner(depth) for _ in range(r.randint(1, 2))],
            }
            counts = {"minItems": lambda: r.randint(0, 2), "maxItems": lambda: r.randint(1, 4)}
            return self.some(items, 0.55) | self.some(counts, 0.35)
        if typ == "string":
            forms = {"pattern": self.pattern, "format": lambda: r.choice(FORMATS)}
            lengths = {
                "minLength": lambda: r.choice([0, 1, 2, 3, 8]),
                "maxLength": lambda: r.choice([1, 3, 5, 12, 40]),
            }
            return self.some(forms, 0.3) | self.some(lengths, 0.25)
        if typ in ("integer", "number"):
            low, high = sorted(r.sample(LIMITS, 2))
            bounds = {
                "minimum": low,
                "maximum": high,
                "exclusiveMinimum": low,
                "exclusiveMaximum": high,
            }
            return {keyword: limit for keyword, limit in bounds.items() if self.chance(0.3)}
        return {}

    def pattern(self) -> str:
        flags = "(?i)" if self.chance(0.03) else ""
        start, end = ("^" * self.chance(0.5), "$" * self.chance(0.5))
        return flags + start + self.expression(2) + end

    def expression(self, depth: int) -> str:
        r = self.random
        text = ""
        for _ in range(r.randint(1, 3)):
            if depth > 0 and self.chance(0.25):
                branches = "|".join(self.expression(depth - 1) for _ in range(2))
                text += f"({branches})" + r.choice(["", "", "?", "{1,2}"])
            else:
                atom = r.choice(ATOMS)
                text += atom + ("" if atom in "^$" else r.choice(QUANTIFIERS))
        return text


def random_schema(seed: int, index: int) -> Schema:
    return Draw(seed, index).document()
