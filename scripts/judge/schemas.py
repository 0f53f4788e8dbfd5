"""Random JSON schemas through `seam serve`; the jsonschema package judges every answer that ends.

python scripts/judge/schemas.py [SEED [COUNT]]      a new seed and 2,000 schemas unless given

The model draws its tokens at random, so nothing but the grammar keeps an answer valid. Every
fourth schema goes into the parameters of a strict tool instead of the response format.
"""

import collections
import json
import random
import re
import sys
from typing import Any

import jsonschema
import openai
from common import Scoreboard
from puppets import END, wanderer
from random_schemas import FORMATS, Schema, random_schema
from served import served

ANSWERS = 5
# Tokens that close a value are likely, so that answers end. The others cross the borders between
# values, or are characters on which dialects of regular expressions differ.
WEIGHTS = (
    {END: 60.0, '"': 25.0, "]": 60.0, "}": 60.0, ",": 60.0, "\\": 3.0, " ": 0.5, "\n": 0.2}
    | dict.fromkeys(['",', '":', '"}', '"]', '":"', "},", "]}", '{"', '["', "[]", "{}", '""'], 4.0)
    | dict.fromkeys(["true", "null", "10", "00", ".5", ".0", "e1", "-1", "ab", "://", r"\n"], 3.0)
    | dict.fromkeys("é٣\u00a0\u2028\u0085\u3000\ufeff\u212a中😀", 3.0)
)


def ask(client: openai.OpenAI, schema: Schema, as_tool: bool, seed: int) -> list[str]:
    """Returns the answers that ended by themselves."""
    request: dict[str, Any] = {"model": "any", "messages": [{"role": "user", "content": "?"}]}
    if as_tool:
        function = {"name": "f", "strict": True, "parameters": schema}
        request |= {
            "tools": [{"type": "function", "function": function}],
            "tool_choice": "required",
        }
    else:
        shape = {"name": "drawn", "schema": schema}
        request["response_format"] = {"type": "json_schema", "json_schema": shape}
    choices = client.chat.completions.create(
        **request, n=ANSWERS, seed=seed, max_tokens=300
    ).choices
    messages = [choice.message for choice in choices if choice.finish_reason != "length"]
    if as_tool:
        return [m.tool_calls[0].function.arguments if m.tool_calls else "no call" for m in messages]
    return [m.content for m in messages]


def satisfies(schema: Schema, text: str) -> bool:
    validator = jsonschema.Draft202012Validator
    try:
        return validator(schema, format_checker=validator.FORMAT_CHECKER).is_valid(json.loads(text))
    except json.JSONDecodeError:
        return False


def cause(message: str) -> str:
    """The keyword that a refusal names, or its kind if it is about the schema as a whole."""
    if named := re.search(r'(?:the|a|its|keyword|schema:|"f":) "(\$?[A-Za-z]{2,})"', message):
        return named[1]
    kinds = [kind for kind in ("no value", "too intricate") if kind in message]
    return kinds[0] if kinds else f"other: {message}"


def main(arguments: list[str]) -> None:
    seed = int(arguments[0]) if arguments else random.randrange(10**9)
    count = int(arguments[1]) if len(arguments) > 1 else 2000
    board = Scoreboard()
    checked = jsonschema.Draft202012Validator.FORMAT_CHECKER.checkers
    board.holds("jsonschema checks every format", set(FORMATS) - set(checked) == {"password"})
    refusals: collections.Counter[str] = collections.Counter()
    ended = wrong = 0
    with served(wanderer(WEIGHTS), "--threads", "1") as url:
        direct = openai.DefaultHttpxClient(trust_env=False)
        client = openai.OpenAI(base_url=url, api_key="unused", max_retries=0, http_client=direct)
        for index in range(count):
            schema, as_tool = random_schema(seed, index), index % 4 == 3
            if as_tool:  # an $id keeps the references inside it as they are
                member = schema | {"$id": "urn:drawn"}
                schema = {"type": "object", "properties": {"x": member}, "required": ["x"]}
            try:
                answers = ask(client, schema, as_tool, seed + ANSWERS * index)
            except openai.BadRequestError as error:
                refusals[cause(error.response.json()["error"]["message"])] += 1
                continue
            ended += len(answers)
            for text in answers:
                if not satisfies(schema, text):
                    wrong += 1
                    print(f"schema {index}: {json.dumps(schema)}\n  gave {text!r}")
    taken = count - refusals.total()
    print(f"seed {seed}: {count} schemas, {refusals.total()} refused: {refusals.most_common()}")
    print(f"{ended} of {taken * ANSWERS} answers ended by themselves")
    board.at_most("answers that jsonschema rejects", wrong, 0)
    board.holds("every refusal names its cause", not any(c.startswith("other") for c in refusals))
    # Refusing everything, or never ending, would also leave nothing to reject.
    board.at_least("share of schemas taken", taken / count, 0.5)
    board.at_least("share of answers that ended", ended / (taken * ANSWERS), 0.5)
    board.finish()


if __name__ == "__main__":
    main(sys.argv[1:])
