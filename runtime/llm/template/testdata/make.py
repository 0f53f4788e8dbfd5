"""Writes cases.json: what Jinja gives for each line of constructs.jinja.

Run it from the repository's root, with scripts/judge on PYTHONPATH.
"""

import json
from pathlib import Path

from templates import call, jinja_case, turn

HERE = Path(__file__).parent
MESSAGES = [
    turn("system", " Be brief.\n"),
    turn("user", "é <b>"),
    turn("assistant", "", tool_calls=[call(1, "f", z=1.0, a=[True, None])]),
]

lines = (HERE / "constructs.jinja").read_text().splitlines()
cases = []
for number, line in enumerate(lines, 1):
    variables = {"messages": MESSAGES if "messages" in line else []}
    cases.append(jinja_case(f"line {number}", line.replace("⏎", "\n"), variables))
text = ",\n".join(json.dumps(case, ensure_ascii=False) for case in cases)
(HERE / "cases.json").write_text("[\n" + text + "\n]\n")
