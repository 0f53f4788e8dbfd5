"""Drives `seam serve` with the official openai client; jsonschema judges the constrained answers.

python scripts/judge/serving.py          the demo's model: offline, a few seconds
python scripts/judge/serving.py --real   also SmolLM2-135M and MiniLM against transformers
"""

import json
import math
import os
import sys
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any, Literal

import jsonschema
import numpy as np
import openai
import pydantic
from common import ROOT, Scoreboard, cosine, scratch, seam
from openai.lib.streaming.chat import ChatCompletionStreamState
from puppets import reciter, wanderer
from served import served

DEMO = ROOT / "internal/demo/tinyllm/tiny.gguf"
EXAMPLES = ROOT / "runtime/llm/internal/schema/testdata/examples.json"
KEY = "a-key-for-this-check"
PARIS = "The capital of France is Paris."


class Weather(pydantic.BaseModel):
    city: Literal["Paris", "Lima"]
    days: int = pydantic.Field(ge=1, le=7)


class Trip(pydantic.BaseModel):
    stops: list[Weather] = pydantic.Field(min_length=1, max_length=2)
    booked: bool | None


def asking(question: str = "What is the capital of France?", **more: Any) -> dict[str, Any]:
    messages = [{"role": "user", "content": question}]
    return {"model": "any", "messages": messages, "temperature": 0} | more


def connect(url: str, key: str = KEY) -> openai.OpenAI:
    # The client checks each response against its own types, and no proxy comes between.
    return openai.OpenAI(
        base_url=url,
        api_key=key,
        max_retries=0,
        http_client=openai.DefaultHttpxClient(trust_env=False),
        _strict_response_validation=True,
    )


def check_chat(board: Scoreboard, client: openai.OpenAI) -> None:
    board.holds("models", [m.id for m in client.models.list()] == ["seam-demo"])
    whole = client.chat.completions.create(**asking(logprobs=True, top_logprobs=3))
    choice = whole.choices[0]
    board.holds("chat", (choice.message.content, choice.finish_reason) == (PARIS, "stop"))
    tokens = choice.logprobs.content
    board.holds("logprobs spell it", b"".join(bytes(t.bytes) for t in tokens) == PARIS.encode())
    mass = [sum(math.exp(top.logprob) for top in t.top_logprobs) for t in tokens]
    board.holds("logprobs are normalized", 0.9 < min(mass) and max(mass) < 1.0001)

    with client.chat.completions.stream(**asking(stream_options={"include_usage": True})) as stream:
        streamed = stream.get_final_completion()
    board.holds("streamed chat", streamed.choices[0].message.content == PARIS)
    board.holds("streamed usage", streamed.usage == whole.usage)

    sampled = asking("Tell me a story.", temperature=1, seed=3, n=2)
    first, again = (
        [c.message.content for c in client.chat.completions.create(**sampled).choices]
        for _ in range(2)
    )
    board.holds("a seed repeats, choices differ", first == again and first[0] != first[1])


def check_completions(board: Scoreboard, client: openai.OpenAI) -> None:
    request: dict[str, Any] = {"model": "any", "prompt": "Once there", "temperature": 0}
    cut = client.completions.create(**request, max_tokens=2, logprobs=1).choices[0]
    board.holds("completion", (cut.text, cut.finish_reason) == (" was a", "length"))
    board.holds("its logprobs", cut.logprobs.tokens == [" was", " a"])
    # The client's type for a streamed completion has no null finish_reason, which OpenAI sends too.
    lenient = client.with_options(_extra_kwargs={"_strict_response_validation": False})
    chunks = list(lenient.completions.create(**request, stop=" a", stream=True))
    board.holds("streamed stop", "".join(c.choices[0].text for c in chunks) == " was")


def check_embeddings(board: Scoreboard, client: openai.OpenAI) -> None:
    texts = ["A fox.", "A key."]
    packed = client.embeddings.create(model="any", input=texts, encoding_format="float")
    lenient = client.with_options(_extra_kwargs={"_strict_response_validation": False})
    default = lenient.embeddings.create(model="any", input=texts)  # the client asks for base64
    a, b = (np.array([d.embedding for d in r.data], np.float32) for r in (packed, default))
    board.holds("embeddings", a.shape == (2, 128) and np.array_equal(a, b))
    board.holds("of length 1", bool(np.allclose(np.linalg.norm(a, axis=1), 1)))


def check_tools(board: Scoreboard, client: openai.OpenAI) -> None:
    request = asking(tools=[openai.pydantic_function_tool(Weather)], tool_choice="required")
    choice = client.chat.completions.parse(**request).choices[0]
    with client.chat.completions.stream(**request) as stream:
        streamed = stream.get_final_completion().choices[0]
    calls = [(c.message.tool_calls or [])[0] for c in (choice, streamed)]
    parsed = [call.function.parsed_arguments for call in calls]
    board.holds("a tool call", choice.finish_reason == "tool_calls" and type(parsed[0]) is Weather)
    board.holds("streamed too", parsed[0] == parsed[1])
    result = {"role": "tool", "tool_call_id": calls[0].id, "content": "Sunny."}
    request["messages"] += [choice.message, result]
    request.update(tool_choice="none", max_tokens=8)
    after = client.chat.completions.create(**request)
    board.holds("an answer after its result", bool(after.choices[0].message.content))


def check_schemas(board: Scoreboard, client: openai.OpenAI) -> None:
    trip = client.chat.completions.parse(**asking(response_format=Trip)).choices[0].message.parsed
    board.holds("a pydantic response format", type(trip) is Trip)
    answers, wrong = 0, []
    for example in json.loads(EXAMPLES.read_text(encoding="utf-8")):
        schema = example["schema"]
        shape = {"type": "json_schema", "json_schema": {"name": "example", "schema": schema}}
        request = asking(response_format=shape, temperature=3, n=8, seed=1, max_tokens=100)
        choices = client.chat.completions.create(**request).choices
        ended = [c.message.content for c in choices if c.finish_reason == "stop"]
        answers += len(ended)
        wrong += [text for text in ended + example["valid"] if not satisfies(schema, text)]
        wrong += [text for text in example["invalid"] if satisfies(schema, text)]
    board.holds("jsonschema agrees", not wrong and answers > 100, f"{answers} answers {wrong}")


def satisfies(schema: dict[str, Any], text: str) -> bool:
    judge = jsonschema.Draft202012Validator(schema, format_checker=jsonschema.FormatChecker())
    try:
        return judge.is_valid(json.loads(text))
    except json.JSONDecodeError:
        return False


def refusal(call: Callable[[], object]) -> tuple[str, str | None] | None:
    try:
        call()
    except openai.APIStatusError as error:
        return type(error).__name__, error.code
    return None


def check_errors(board: Scoreboard, client: openai.OpenAI) -> None:
    long = refusal(lambda: client.chat.completions.create(**asking("#" * 2000, stream=True)))
    board.holds("a long prompt", long == ("BadRequestError", "context_length_exceeded"))
    stranger = refusal(client.with_options(api_key="another").models.list)
    board.holds("a wrong key", stranger == ("AuthenticationError", "invalid_api_key"))


def check_refusals(board: Scoreboard, client: openai.OpenAI) -> None:
    for field, value in {"grammar": 'root ::= "a"', "lora": [{"id": 0, "scale": 1}]}.items():
        got = refusal(partial(client.chat.completions.create, **asking(extra_body={field: value})))
        board.holds(f"{field} is refused", got == ("BadRequestError", "unsupported_parameter"))
    twice = {f"d{i}": {"allOf": [{"$ref": f"#/$defs/d{i + 1}"}] * 2} for i in range(40)}
    schema = {"$ref": "#/$defs/d0", "$defs": twice | {"d40": {"type": "boolean"}}}
    shape = {"type": "json_schema", "json_schema": {"name": "twice", "schema": schema}}
    answer = client.chat.completions.create(**asking(response_format=shape, timeout=30))
    board.holds(
        "definitions that double", satisfies({"type": "boolean"}, answer.choices[0].message.content)
    )


def heard(client: openai.OpenAI, **more: Any) -> tuple[Any, ...] | None:
    """An answer's parts as the client puts them together, if a stream gives the same."""

    def parts(choice: Any) -> tuple[Any, ...]:
        calls = [
            (c.function.name, json.loads(c.function.arguments))
            for c in choice.message.tool_calls or []
        ]
        reasoning = getattr(choice.message, "reasoning_content", None)
        return reasoning, choice.message.content or "", calls, choice.finish_reason

    whole = parts(client.chat.completions.create(**asking(**more)).choices[0])
    streamed: ChatCompletionStreamState[None] = ChatCompletionStreamState()
    for chunk in client.chat.completions.create(**asking(stream=True, **more)):
        streamed.handle_chunk(chunk)
    return whole if whole == parts(streamed.current_completion_snapshot.choices[0]) else None


def check_replies(board: Scoreboard) -> None:
    """Models that recite a script, in which the markers are control tokens."""
    seven = {"type": "object", "properties": {"n": {"const": 7}}, "required": ["n"]}

    def tools(strict: bool = False) -> list[dict[str, Any]]:
        read = {"name": "read", "parameters": seven, "strict": strict}
        return [{"type": "function", "function": f} for f in (read, {"name": "erase"})]

    draft = '<tool_call>{"name": "erase", "arguments": {}}</tool_call> No.'
    call = ['{"name": "read", ', '"arguments": ', '{"n":', " 1", "}}"]
    second = '\n<tool_call>{"name": "erase"}</tool_call>'
    markers = {"<think>", "</think>", "<tool_call>", "</tool_call>", "[TOOL_CALLS]", "[ARGS]"}
    script = ["<think>", draft, "</think>", "Well.", "<tool_call>", *call, "</tool_call>", second]
    read, erase = ("read", {"n": 1}), ("erase", dict[str, int]())
    only = {"mode": "required", "tools": tools()[1:]}
    with served(reciter(script, markers), "--threads", "1") as url:
        ask = partial(heard, connect(url), tools=tools())
        board.holds("a drafted call", ask() == (draft, "Well.", [read, erase], "tool_calls"))
        board.holds(
            "one call", ask(parallel_tool_calls=False) == (draft, "Well.", [read], "tool_calls")
        )
        board.holds("a cut call", ask(max_tokens=8) == (draft, "Well.", [], "length"))
        strict = ask(tools=tools(strict=True), parallel_tool_calls=False)
        board.holds("a strict call", strict == (draft, "Well.", [("read", {"n": 7})], "tool_calls"))
        allowed = ask(tool_choice={"type": "allowed_tools", "allowed_tools": only})
        board.holds("allowed tools", allowed == (draft, "", [erase], "tool_calls"))
    script = ["Sure.", "<|pause|>", "[TOOL_CALLS]", "read", "[ARGS]", '{"n": 1}']
    with served(reciter(script, markers | {"<|pause|>"}), "--threads", "1") as url:
        ask = partial(heard, connect(url), tools=tools())
        board.holds("Mistral's call", ask() == (None, "Sure.", [read], "tool_calls"))
        board.holds("a control token stops", ask(stop="<|pause|>") == (None, "Sure.", [], "stop"))
        stranger = partial(connect(url).models.list, extra_headers={"Host": "other.example"})
        board.holds(
            "another host", refusal(stranger) == ("PermissionDeniedError", "host_not_allowed")
        )


def check_sampling_defaults(board: Scoreboard) -> None:
    folder = wanderer({"a": 2.0})  # which only a greedy decoder repeats
    settings = {"do_sample": True, "top_k": 1, "max_new_tokens": 6}
    (folder / "generation_config.json").write_text(json.dumps(settings), encoding="utf-8")
    cases: list[tuple[list[str], dict[str, int], bool]] = [
        ([], {}, True),
        ([], {"top_k": 0}, False),
        (["--top-k", "0"], {}, False),
        (["--no-sampling-defaults", "--max-tokens", "6"], {}, False),
    ]
    for flags, fields, greedy in cases:
        with served(folder, "--threads", "1", *flags) as url:
            got = heard(connect(url), temperature=openai.omit, seed=1, extra_body=fields)
            holds = got is not None and (got[1] == "aaaaaa") == greedy
            board.holds(f"generation_config.json with {flags} and {fields}", holds)


def check_truncation(board: Scoreboard) -> None:
    artifact = Path(scratch().name) / "served.seam"
    seam("compile", DEMO, "--target", "cpu", "-o", artifact)
    with served(artifact, "--threads", "2") as url:
        client = connect(url)
        board.holds("an artifact", heard(client) == (None, PARIS, [], "stop"))
        os.truncate(artifact, 100)
        health = partial(client.get, url.removesuffix("v1") + "health", cast_to=object)
        got = {refusal(partial(client.chat.completions.create, **asking())), refusal(health)}
        board.holds("that is truncated", got == {("InternalServerError", "model_file_changed")})


def check_same_answers(board: Scoreboard, model: Path) -> None:
    """The log-probabilities tell a difference that is too small to change a token."""
    fact = "A seam is a place where data moves between the NPU and the CPU. "

    def answer(url: str, repeats: int) -> tuple[list[float], int]:
        request = asking(
            f"{repeats}. Say this again: {fact * repeats}", max_tokens=32, logprobs=True
        )
        got = connect(url).chat.completions.create(**request)
        scores = [token.logprob for token in got.choices[0].logprobs.content]
        return scores, got.usage.prompt_tokens_details.cached_tokens

    def answers(url: str, at_once: int) -> tuple[list[list[float]], int]:
        with ThreadPoolExecutor(at_once) as pool:
            each = list(pool.map(lambda repeats: answer(url, repeats), range(1, 5)))
        return [scores for scores, _ in each], sum(cached for _, cached in each)

    with served(model) as url:
        (alone, _), (again, cached) = answers(url, 1), answers(url, 1)
    board.holds("the same from a cached prefix", again == alone and cached > 100)
    for way, at_once, flags in [("in a batch", 4, []), ("drafted", 1, ["--draft", "lookup"])]:
        with served(model, *flags) as url:
            board.holds(f"the same {way}", answers(url, at_once)[0] == alone)


def check_real_models(board: Scoreboard) -> None:
    import huggingface_hub
    import llamacpp
    import torch
    import transformers

    def mean_state(repo: str, text: str) -> np.ndarray:
        inputs = transformers.AutoTokenizer.from_pretrained(repo)(text, return_tensors="pt")
        network = transformers.AutoModel.from_pretrained(repo, dtype=torch.float32)
        with torch.no_grad():
            return np.asarray(network(**inputs).last_hidden_state[0].mean(0))

    check_same_answers(board, llamacpp.smollm2("q8_0"))
    text, smol = "Each seam costs time.", "HuggingFaceTB/SmolLM2-135M-Instruct"
    with served(llamacpp.smollm2("f16")) as url:
        client = connect(url)
        answer = client.chat.completions.create(**asking(max_tokens=12)).choices[0].message.content
        board.holds("SmolLM2 answers", "Paris" in answer, answer)
        check_tools(board, client)
        got = client.embeddings.create(model="any", input=text, encoding_format="float")
        board.at_least(
            "SmolLM2 cosine", cosine(mean_state(smol, text), got.data[0].embedding), 0.9999
        )

    huggingface_hub.hf_hub_download("Xenova/all-MiniLM-L6-v2", "tokenizer.json")
    onnx = huggingface_hub.hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx")
    want = mean_state("sentence-transformers/all-MiniLM-L6-v2", text)
    padded = ["--dim", "batch_size=1", "--dim", "sequence_length=4,32"]
    for name, model, flags in [
        ("beside a model", DEMO, ["--embedder", onnx]),
        ("padded", onnx, padded),
    ]:
        with served(model, *flags) as url:
            got = connect(url).embeddings.create(model="any", input=text, encoding_format="float")
            board.at_least(f"MiniLM cosine, {name}", cosine(want, got.data[0].embedding), 0.9999)


def main(arguments: list[str]) -> None:
    board = Scoreboard()
    # A tool's description needs more room than the demo's model was trained for.
    with served(DEMO, "--api-key", KEY, "--context", "1024", "--threads", "1") as url:
        checks = [check_chat, check_completions, check_embeddings, check_tools, check_schemas]
        for check in [*checks, check_errors, check_refusals]:
            check(board, connect(url))
    check_replies(board)
    check_sampling_defaults(board)
    check_truncation(board)
    if "--real" in arguments:
        check_real_models(board)
    board.finish()


if __name__ == "__main__":
    main(sys.argv[1:])
