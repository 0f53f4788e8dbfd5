"""The chat templates that llama.cpp ships, against Jinja as transformers sets it up.

A template passes if every conversation gives Jinja's bytes, or fails where Jinja does. And
the calls that each family's template writes must be read back, however the text is cut. No
command prints a rendered conversation with tools, so Go tests do the rendering and the reading.
"""

import datetime
import functools
import json
import os
import re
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

# The templates of the families that Seam runs, but for those that write no calls themselves.
CALLERS = [
    "Qwen3.5-4B",
    "Qwen3-Coder",
    "Qwen-Qwen3-0.6B",
    "Qwen-Qwen2.5-7B-Instruct",
    "google-gemma-4-31B-it",
    "LFM2.5-8B-A1B",
    "LFM2.5-VL",
    "LFM3",
    "ibm-granite-granite-4.0",
    "ibm-granite-granite-4.1",
    "mistralai-Ministral-3-14B-Reasoning-2512",
    "mistralai-Mistral-Nemo-Instruct-2407",
    "Mistral-Small-3.2-24B-Instruct-2506",
    "NVIDIA-Nemotron-Nano-v2",
    "NVIDIA-Nemotron-3-Nano-30B-A3B-BF16",
]
# Seam's grammar has these write strings in double quotes, which their templates do not.
SINGLE_QUOTES = {"LFM2.5-8B-A1B", "LFM2.5-VL"}
TURN_END = re.compile(r"<\|im_end\|>|<\|tool_response>|<\|end_of_text\|>|</s>|<SPECIAL_12>")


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


def failures(package: str, test: str, variable: str, given: Any, names: list[str]) -> list[str]:
    """The subtests that fail when a Go test is given these cases."""
    listing = Path(scratch().name) / "cases.json"
    listing.write_text(json.dumps(given))
    command = ["go", "test", "-count=1", "-json", f"-run={test}", package]
    environment = os.environ | {variable: str(listing)}
    done = subprocess.run(command, cwd=ROOT, env=environment, capture_output=True, check=False)
    events = [json.loads(line) for line in done.stdout.splitlines()]
    passed = {e.get("Test") for e in events if e["Action"] == "pass"}
    failed = [name for name in names if f"{test}/{name}".replace(" ", "_") not in passed]
    if failed:
        output = "".join(e.get("Output", "") for e in events if e.get("Test") not in passed)
        print(output[:6000], file=sys.stderr)
    return failed


def written_calls(file: Path, calls: list[dict[str, Any]]) -> dict[str, Any]:
    """What a model writes after its prompt, if it makes these calls as its template would."""
    source, question = file.read_text(), turn("user", "Is it cold?")
    thought = {"reasoning_content": "Let me look.", "thinking": "Let me look."}
    reply = turn("assistant", "", tool_calls=calls, **thought)
    given = {"messages": [question], "tools": TOOLS, "enable_thinking": True}
    prompt = jinja_case("", source, given)["want"]
    given |= {"messages": [question, reply], "add_generation_prompt": False}
    whole = jinja_case("", source, given)["want"]
    shared = os.path.commonprefix([prompt, whole])
    # Where the two part inside a marker, the marker is the model's to write.
    start = len(re.sub(r"<[^<>\n]*$", "", shared))
    written = TURN_END.split(whole[start:])[0]
    return {
        "name": file.stem,
        "template": source,
        "written": written,
        "thinking": "</think>" if whole[:start].rstrip().endswith("<think>") else "",
        "reasoning": "Let me look." if "Let me look." in written else "",
        "loose": file.stem in SINGLE_QUOTES,
    }


def check_calls(board: Scoreboard, folder: Path) -> None:
    calls = [
        call(1, "get_weather", city='東京, "it\'s" <b>\n2', days=2, unit="C", hours=[1.5, 2]),
        call(2, "get_time"),
        call(3, "get_weather", city="12"),
    ]
    given = {
        "functions": [WEATHER, CLOCK],
        "calls": [c["function"] for c in calls],
        "cases": [written_calls(folder / f"{name}.jinja", calls) for name in CALLERS],
    }
    package, test = "./runtime/llm/internal/schema", "TestEachFamilysCallsAreReadBack"
    failed = failures(package, test, "SEAM_CALL_CASES", given, CALLERS)
    board.holds(f"the calls of {len(CALLERS)} templates are read back", not failed, str(failed))


def main() -> None:
    folder = llamacpp.source() / "models" / "templates"
    files = sorted(folder.glob("*.jinja"))
    cases = [
        jinja_case(f"{file.stem}/{title}", file.read_text(), variables)
        for file in files
        for title, variables in conversations().items()
    ]
    names = [case["name"] for case in cases]
    package = "./runtime/llm/template"
    failed = failures(package, "TestJinjaCases", "SEAM_TEMPLATE_CASES", cases, names)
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
    check_calls(board, folder)
    board.finish()


if __name__ == "__main__":
    main()
