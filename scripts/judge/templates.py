"""The chat templates that llama.cpp ships, against Jinja as transformers sets it up.

A template passes if every conversation gives Jinja's bytes, or fails where Jinja does. No
command prints a rendered conversation with tools, so a Go test does the rendering.
"""

import datetime
import functools
import json
import os
import subprocess
import sys
from pathlib import Path
from typing import Any

import jinja2.sandbox
import llamacpp
from common import ROOT, Scoreboard, scratch
from transformers.utils.chat_template_utils import _compile_jinja_template

NOW = datetime.datetime(2025, 3, 9, 14, 5, 6)
SPECIAL = {"bos_token": "<s>", "eos_token": "</s>", "unk_token": "", "pad_token": ""}
WEATHER = {
    "name": "get_weather",
    "description": 'Tells a city\'s <weather> & "more".\nTwo lines.',
    "parameters": {
        "type": "object",
        "properties": {
            "city": {"type": "string", "description": "Its name, e.g. Zürich"},
            "days": {"type": "integer", "description": "How many", "default": 1, "minimum": 0.5},
            "unit": {"type": "string", "enum": ["C", "F"], "description": "Of heat"},
            "hours": {"type": "array", "items": {"type": "number"}, "description": "When"},
        },
        "required": ["city"],
    },
}
CLOCK = {
    "name": "get_time",
    "description": "Tells the time.",
    "parameters": {"type": "object", "properties": {}},
}
TOOLS = [{"type": "function", "function": f} for f in (WEATHER, CLOCK)]


def turn(role: str, content: str, **more: Any) -> dict[str, Any]:
    return {"role": role, "content": content, **more}


def call(number: int, name: str, **arguments: Any) -> dict[str, Any]:
    function = {"name": name, "arguments": arguments}
    return {"type": "function", "id": f"call0000{number}", "function": function}


def answer(number: int, name: str, content: str) -> dict[str, Any]:
    return turn("tool", content, name=name, tool_call_id=f"call0000{number}")


def conversations() -> dict[str, dict[str, Any]]:
    system, question = turn("system", " Be brief.\n"), turn("user", "Is it 3°C in 東京? 🌧 ")
    thought = turn("assistant", "<think>\nHm.\n</think>\n\nIt's cold.")
    reasoned = turn("assistant", "Yes.", reasoning_content="It is winter.")
    calls = [call(1, "get_weather", city="東京", days=2, hours=[1.0, 2.5]), call(2, "get_time")]
    answers = [answer(1, "get_weather", '{"heat": 3}'), answer(2, "get_time", "noon")]
    one_call = [question, turn("assistant", "", tool_calls=calls[:1]), answers[0]]
    two_calls = [question, turn("assistant", "Wait.", tool_calls=calls), *answers]
    return {
        "one turn": {"messages": [question]},
        "several turns": {"messages": [system, question, thought, turn("user", "Sure?")]},
        "finished": {"messages": [question, reasoned], "add_generation_prompt": False},
        "no thinking": {"messages": [system, question], "enable_thinking": False},
        "two users": {"messages": [question, question]},
        "tools offered": {"messages": [system, question], "tools": TOOLS},
        "own variables": {
            "messages": [question],
            "functions": json.dumps(TOOLS),
            "datetime": "now",
        },
        "lyrics": {
            "messages": [turn("user", "[Tags]\nA **slow** waltz\n[Lyrics]\n[Verse]\nLa la")]
        },
        "one call": {"messages": one_call, "tools": TOOLS},
        "two calls": {"messages": [*two_calls, reasoned, question], "tools": TOOLS},
    }


@functools.cache
def compiled(source: str) -> jinja2.Template:
    """transformers' template, except that it may change its lists, as in plain Jinja."""
    template: jinja2.Template = _compile_jinja_template(source)
    sandbox: Any = template.environment
    sandbox.is_safe_attribute = jinja2.sandbox.SandboxedEnvironment().is_safe_attribute
    return template


def jinja_case(name: str, source: str, variables: dict[str, Any]) -> dict[str, Any]:
    """What Jinja gives; `want` is absent where it fails."""
    variables = {"add_generation_prompt": True, "tools": None, "documents": None} | variables
    case: dict[str, Any] = {"name": name, "source": source, "variables": variables}
    try:
        template = compiled(source)
        case["want"] = template.render(**SPECIAL, **variables, strftime_now=NOW.strftime)
    except (jinja2.TemplateError, TypeError, ValueError, ZeroDivisionError) as error:
        case["raised"] = type(error) is jinja2.TemplateError
    return case


def main() -> None:
    files = sorted((llamacpp.source() / "models" / "templates").glob("*.jinja"))
    cases = [
        jinja_case(f"{file.stem}/{title}", file.read_text(), variables)
        for file in files
        for title, variables in conversations().items()
    ]
    listing = Path(scratch().name) / "cases.json"
    listing.write_text(json.dumps(cases))
    command = ["go", "test", "-count=1", "-json", "-run=TestJinjaCases", "./runtime/llm/template"]
    environment = os.environ | {"SEAM_TEMPLATE_CASES": str(listing)}
    done = subprocess.run(command, cwd=ROOT, env=environment, capture_output=True, check=False)
    events = [json.loads(line) for line in done.stdout.splitlines()]
    passed = {e.get("Test") for e in events if e["Action"] == "pass"}
    failed = [
        c["name"] for c in cases if f"TestJinjaCases/{c['name']}".replace(" ", "_") not in passed
    ]
    if failed:
        print(
            "".join(e.get("Output", "") for e in events if e.get("Test") not in passed)[:6000],
            file=sys.stderr,
        )
    board, wrong = Scoreboard(), {name.split("/")[0] for name in failed}
    rendered = [case["name"].split("/")[0] for case in cases if "want" in case]
    print(f"Jinja renders {len(rendered)} conversations, in {len(set(rendered))} templates")
    board.holds(
        "conversations that agree with Jinja",
        not failed,
        f"{len(cases) - len(failed)} of {len(cases)} {failed[:8]}",
    )
    board.at_least(
        f"share of {len(files)} templates rendered exactly",
        len(set(rendered) - wrong) / len(files),
        0.9,
    )
    board.finish()


if __name__ == "__main__":
    main()
