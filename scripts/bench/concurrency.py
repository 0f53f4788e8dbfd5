"""Measures what batching and prompt lookup gain through `seam serve`, on SmolLM2-135M at Q8_0.

Both sides of each ratio alternate in one run with 2 threads, and the median round counts. Times are
from a request's start to its last byte, prefill and HTTP included; no prompt is in the cache.

    python scripts/bench/concurrency.py [ARTIFACT]
"""

import http.client
import json
import statistics
import sys
import time
import urllib.parse
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "judge"))
import llamacpp
from common import Scoreboard
from served import served

ROUNDS, TOKENS = 3, 128
SUBJECTS = ["foxes", "rivers", "trains", "bread", "stars", "bees", "glass", "chess"]
EDIT = """\
Rename the function to `summarize_orders` and print the whole code again, unchanged otherwise.

```python
def report(orders, tax_rate):
    totals = {}
    for order in orders:
        if order["status"] == "cancelled":
            continue
        customer = order["customer"]
        amount = order["quantity"] * order["unit_price"]
        totals[customer] = totals.get(customer, 0) + amount
    lines = []
    for customer, amount in sorted(totals.items()):
        taxed = amount * (1 + tax_rate)
        lines.append(f"{customer}: {taxed:.2f}")
    return lines
```"""


def stream(url: str, system: str, question: str, **more: Any) -> tuple[str, int]:
    """The answer and its number of tokens. Parsing waits, to leave the cores to the server."""
    messages = [{"role": "system", "content": system}, {"role": "user", "content": question}]
    request = {"messages": messages, "temperature": 0, "max_tokens": TOKENS} | more
    request |= {"stream": True, "stream_options": {"include_usage": True}}
    connection = http.client.HTTPConnection(urllib.parse.urlsplit(url).netloc, timeout=60)
    connection.request("POST", "/v1/chat/completions", json.dumps(request))
    *events, last = (json.loads(e[6:]) for e in connection.getresponse().read().split(b"\n\n")[:-2])
    connection.close()
    assert last["usage"]["prompt_tokens_details"]["cached_tokens"] == 0
    text = "".join(e["choices"][0]["delta"]["content"] for e in events)
    return text, last["usage"]["completion_tokens"]


def throughput(url: str, streams: int, label: str) -> float:
    def one(subject: str) -> int:
        return stream(url, f"Essay {label}.", f"Write about {subject}.", ignore_eos=True)[1]

    start = time.perf_counter()
    with ThreadPoolExecutor(streams) as pool:
        tokens = sum(pool.map(one, SUBJECTS[:streams]))
    return tokens / (time.perf_counter() - start)


def edit(url: str, label: int) -> tuple[str, float]:
    start = time.perf_counter()
    text, tokens = stream(url, f"You are code editor {label}.", EDIT)
    return text, tokens / (time.perf_counter() - start)


def ratio(what: str, rounds: list[tuple[float, float]]) -> float:
    print(f"{what}, measured tok/s:", ", ".join(f"{a:.0f} against {b:.0f}" for a, b in rounds))
    return statistics.median(a / b for a, b in rounds)


def main(arguments: list[str]) -> None:
    model = Path(arguments[0]) if arguments else llamacpp.smollm2("q8_0")
    board = Scoreboard()
    with (
        served(model, "--threads", "2") as plain,
        served(model, "--threads", "2", "--draft", "lookup") as drafting,
    ):
        for url in (plain, drafting):
            stream(url, "Warm up.", "Hello.", max_tokens=8)
        batches = [
            (throughput(plain, 8, f"A{i}"), throughput(plain, 1, f"B{i}")) for i in range(ROUNDS)
        ]
        board.at_least("8 streams over 1", ratio("8 streams and 1", batches), 2.5)
        edits = [(edit(drafting, i), edit(plain, i)) for i in range(ROUNDS)]
        board.holds("the same edited text", all(a[0] == b[0] for a, b in edits))
        speeds = [(a[1], b[1]) for a, b in edits]
        board.at_least("prompt lookup over none", ratio("lookup and none", speeds), 1.5)
    board.finish()


if __name__ == "__main__":
    main(sys.argv[1:])
