"""Drives the Responses and Messages routes of `seam serve` with the official clients of both.

The demo's model gives the plain answers, and models that recite a script give the reasoning and
the calls, in each family's form.
"""

import json
from collections.abc import Callable
from functools import partial
from typing import Any, Literal

import anthropic
import openai
import pydantic
from common import Scoreboard
from puppets import reciter
from served import served
from serving import DEMO, KEY, PARIS, Trip, Weather, connect, heard, refusal

QUESTION = "What is the capital of France?"
PLACE = {
    "type": "object",
    "properties": {"city": {"type": "string"}, "days": {"type": "integer"}},
    "required": ["city"],
}
THOUGHT = ["<think>", "So.", "</think>", "Well."]
# Each script, in tokens, says the same. One that is a marker is a control token.
FAMILIES = {
    "Qwen3": [*THOUGHT, "<tool_call>", '{"name": "look", "arguments":',
              ' {"city": "12", "days": 2}}', "</tool_call>"],
    "Qwen3.5": [*THOUGHT, "<tool_call>", "\n<function=look>\n<parameter=city>\n12\n</param",
                "eter>\n<parameter=days>\n2\n</parameter>\n</function>\n", "</tool_call>"],
    "Gemma 4": ["<|channel>", "thought\nSo.\n", "<channel|>", "Well.", "<|tool_call>",
                'call:look{city:<|"|>12', '<|"|>', ",days:2}", "<tool_call|>"],
    "LFM2": [*THOUGHT, "<|tool_call_start|>", '[look(city="12', '", days=2)]', "<|tool_call_end|>"],
    "Granite 3": [*THOUGHT, "<|tool_call|>", '[{"name": "look", "arguments":',
                  ' {"city": "12", "days": 2}}]'],
    "Ministral": ["[THINK]", "So.", "[/THINK]", "Well.", "[TOOL_CALLS]", "look", "[ARGS]",
                  '{"city": "12", "days": 2}'],
    "Nemotron": [*THOUGHT, "<TOOLCALL>", '[{"name": "look", "arguments":',
                 ' {"city": "12", "days": 2}}]', "</TOOLCALL>"],
    "Hunyuan": [*THOUGHT[:3], "<answer>", "\nWell.", "<tool_calls>", "<tool_call>",
                'look\n```json\n{"city": "12", "days": 2}\n```', "</tool_call>", "</tool_calls>",
                "</answer>"],
}  # fmt: skip


class Ticket(pydantic.BaseModel):
    """It has no bounds, which Anthropic's client leaves out of the schema that it sends."""

    city: Literal["Paris", "Lima"]
    booked: bool


def connect_anthropic(url: str, key: str = KEY) -> anthropic.Anthropic:
    return anthropic.Anthropic(
        base_url=url.removesuffix("/v1"),
        api_key=key,
        max_retries=0,
        http_client=anthropic.DefaultHttpxClient(trust_env=False),
        _strict_response_validation=True,
    )


def responding(**more: Any) -> dict[str, Any]:
    return {"model": "any", "input": QUESTION, "temperature": 0} | more


def messaging(question: str | list[Any] = QUESTION, **more: Any) -> dict[str, Any]:
    messages = [{"role": "user", "content": question}]
    greedy = {"temperature": 0}
    return {"model": "any", "messages": messages, "max_tokens": 99, "extra_body": greedy} | more


def items(response: Any) -> list[Any]:
    return [
        (i.name, json.loads(i.arguments)) if i.type == "function_call" else i.content[0].text
        for i in response.output
    ]


def responded(client: openai.OpenAI, **more: Any) -> list[Any] | None:
    """A response's items, if the client makes the same of a stream, and of its deltas alone."""
    whole = items(client.responses.create(**responding(**more)))
    with client.responses.stream(**responding(**more)) as stream:
        events: list[Any] = list(stream)
        streamed = items(stream.get_final_response())
    texts = [""] * len(whole)
    for event in events:
        if event.type.endswith(".delta"):
            texts[event.output_index] += event.delta
    grown = [
        t if type(w) is str else (w[0], json.loads(t)) for t, w in zip(texts, whole, strict=True)
    ]
    numbered = [event.sequence_number for event in events] == list(range(len(events)))
    return whole if whole == streamed == grown and numbered else None


def blocks(message: Any) -> list[Any]:
    parts = [
        (b.name, b.input) if b.type == "tool_use" else getattr(b, b.type) for b in message.content
    ]
    return [*parts, message.stop_reason]


def messaged(client: anthropic.Anthropic, **more: Any) -> list[Any] | None:
    """A message's blocks and its reason to stop, if the client makes the same of a stream."""
    whole = blocks(client.messages.create(**messaging(**more)))
    with client.messages.stream(**messaging(**more)) as stream:
        return whole if whole == blocks(stream.get_final_message()) else None


def check_responses(board: Scoreboard, client: openai.OpenAI) -> None:
    board.holds("a response, whole and streamed", responded(client) == [PARIS])
    cut = client.responses.create(**responding(max_output_tokens=2))
    ending = cut.status, cut.incomplete_details.reason, cut.usage.output_tokens
    board.holds("a cut response", ending == ("incomplete", "max_output_tokens", 2))
    trip = client.responses.parse(**responding(text_format=Trip)).output_parsed
    board.holds("a pydantic text format", type(trip) is Trip)

    tools = [openai.pydantic_function_tool(Weather)]
    called: Any = client.responses.parse(**responding(tools=tools, tool_choice="required"))
    call = called.output[0]
    board.holds("a required call", type(call.parsed_arguments) is Weather)
    result = {"type": "function_call_output", "call_id": call.call_id, "output": "Sunny."}
    history = [{"role": "user", "content": QUESTION}, *called.output, result]
    after = client.responses.create(**responding(input=history, max_output_tokens=8))
    board.holds("a response after its result", bool(after.output_text))

    for field, value in {"previous_response_id": "a", "tools": [{"type": "web_search"}]}.items():
        got = refusal(partial(client.responses.create, **responding(**{field: value})))
        board.holds(f"{field} is refused", got == ("BadRequestError", "unsupported_parameter"))


def anthropic_refusal(call: Callable[[], object]) -> tuple[str, str] | None:
    try:
        call()
    except anthropic.APIStatusError as error:
        return type(error).__name__, anthropic.types.ErrorResponse.model_validate(
            error.body
        ).error.type
    return None


def check_messages(board: Scoreboard, client: anthropic.Anthropic) -> None:
    board.holds("a message, whole and streamed", messaged(client) == [PARIS, "end_turn"])
    board.holds("a cut message", messaged(client, max_tokens=1) == ["The", "max_tokens"])
    stopped = client.messages.create(**messaging(stop_sequences=["Rome", " is"]))
    said = *blocks(stopped), stopped.stop_sequence
    board.holds("a stop sequence", said == ("The capital of France", "stop_sequence", " is"))
    begun = [*messaging()["messages"], {"role": "assistant", "content": "The capital of"}]
    board.holds("a prefill", messaged(client, messages=begun) == [" France is Paris.", "end_turn"])
    counted = client.messages.count_tokens(model="any", messages=messaging()["messages"])
    used = stopped.usage.input_tokens + stopped.usage.cache_read_input_tokens
    board.holds("count_tokens", counted.input_tokens == used, str(used))
    ticket = client.messages.parse(**messaging(output_format=Ticket)).parsed_output
    board.holds("a pydantic output format", type(ticket) is Ticket)

    tools = [{"name": "weather", "input_schema": Weather.model_json_schema()}]
    request = messaging(tools=tools, tool_choice={"type": "tool", "name": "weather"})
    called = client.messages.create(**request)
    call = called.content[0]
    board.holds("a named tool", called.stop_reason == "tool_use" and bool(Weather(**call.input)))
    result = {"type": "tool_result", "tool_use_id": call.id, "content": "Sunny."}
    request["messages"] += [
        {"role": "assistant", "content": called.content},
        {"role": "user", "content": [result]},
    ]
    request.update(tool_choice={"type": "none"}, max_tokens=8)
    board.holds("a message after its result", bool(client.messages.create(**request).content))

    picture = {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": ""}}
    invalid = ("BadRequestError", "invalid_request_error")
    for name, asker, asked, want in [
        ("a picture", client, messaging([picture]), invalid),
        ("a long prompt", client, messaging("#" * 2000, stream=True), invalid),
        ("a wrong x-api-key", client.with_options(api_key="another"), messaging(),
         ("AuthenticationError", "authentication_error")),
    ]:  # fmt: skip
        got = anthropic_refusal(partial(asker.messages.create, **asked))
        board.holds(f"{name} is refused", got == want)


def check_family(board: Scoreboard, family: str, script: list[str]) -> None:
    """The model's template spells its markers in a comment, as a real one does in its macros."""
    markers = {token for token in script if token[0] + token[-1] in ("<>", "[]")}
    markers = {token for token in markers if " " not in token}
    folder = reciter(script, markers)
    settings = json.loads((folder / "tokenizer_config.json").read_text(encoding="utf-8"))
    settings["chat_template"] += "{# " + "".join(script) + " #}"
    (folder / "tokenizer_config.json").write_text(json.dumps(settings), encoding="utf-8")
    call = ("look", {"city": "12", "days": 2})
    with served(folder, "--threads", "1") as url:
        for strict in (False, True):
            function = {"name": "look", "parameters": PLACE, "strict": strict}
            tool = {"name": "look", "input_schema": PLACE, "strict": strict}
            got = (
                heard(connect(url), tools=[{"type": "function", "function": function}]),
                responded(connect(url), tools=[{"type": "function"} | function]),
                messaged(connect_anthropic(url), tools=[tool]),
            )
            parts = ["So.", "Well.", call]
            right = got == (("So.", "Well.", [call], "tool_calls"), parts, [*parts, "tool_use"])
            name = f"{family}'s {'strict ' * strict}call in all three APIs"
            board.holds(name, right, "" if right else str(got))


def main() -> None:
    board = Scoreboard()
    with served(DEMO, "--api-key", KEY, "--context", "1024", "--threads", "1") as url:
        check_responses(board, connect(url))
        check_messages(board, connect_anthropic(url))
    for family, script in FAMILIES.items():
        check_family(board, family, script)
    board.finish()


if __name__ == "__main__":
    main()
