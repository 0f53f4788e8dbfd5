import ctypes
import json
import threading
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from . import _library
from ._errors import SeamError
from ._library import decode, library

_STOPS = (None, "eos", "stop", "length", "context", "cancelled")
# Python sees a Ctrl-C only between calls of the library.
_PATIENCE_MS = 100


@dataclass(frozen=True)
class ToolCall:
    """A model's request to run a tool."""

    id: str
    name: str
    arguments: dict[str, Any]


class Answer(Iterator[str]):
    """An answer under way, which yields the pieces of its text as they come.

    The attributes tell of what has been read so far. stop_reason is None until the end, and then
    "eos", "stop", "length", "context" or "cancelled". An answer that is dropped is cancelled.
    """

    def __init__(self, model: object, handle: ctypes.c_void_p) -> None:
        self._model = model  # which closes when it is dropped
        self._handle = handle
        _library.free_with(self, "seam_answer_close", handle)
        self._reading = threading.RLock()
        self.text = ""
        self.reasoning = ""
        self.tokens: list[int] = []
        self.tool_calls: list[ToolCall] = []
        self.stop_reason: str | None = None
        self.prompt_tokens = 0
        self.cached_tokens = 0

    def __next__(self) -> str:
        seam = library()
        try:
            while True:
                with self._reading:
                    if self.stop_reason is not None:
                        raise StopIteration
                    chunk = _library.Chunk()
                    seam.seam_answer_next(self._handle, _PATIENCE_MS, chunk)
                    if piece := self._take(chunk):
                        return piece
        except (StopIteration, SeamError, KeyboardInterrupt):
            self.close()
            raise

    def _take(self, chunk: _library.Chunk) -> str:
        piece = decode(ctypes.string_at(chunk.text, chunk.text_bytes))
        self.text += piece
        self.reasoning += decode(chunk.reasoning)
        self.tokens += [chunk.token] if chunk.token >= 0 else []
        for call in chunk.tool_calls[: chunk.tool_call_count]:
            arguments = json.loads(call.arguments)
            self.tool_calls.append(ToolCall(decode(call.id), decode(call.name), arguments))
        self.stop_reason = _STOPS[chunk.stop]
        self.prompt_tokens, self.cached_tokens = chunk.prompt_tokens, chunk.cached_tokens
        return piece

    def wait(self) -> "Answer":
        """Reads to the end, and returns this answer."""
        for _ in self:
            pass
        return self

    @property
    def message(self) -> dict[str, Any]:
        """The answer so far, as a turn to add to the conversation."""
        calls = [
            {"id": c.id, "type": "function", "function": {"name": c.name, "arguments": c.arguments}}
            for c in self.tool_calls
        ]
        return {"role": "assistant", "content": self.text} | (
            {"tool_calls": calls} if calls else {}
        )

    def close(self) -> None:
        """Stops the answer if it is not over. Any thread may call it."""
        if _library.forked():
            return
        library().seam_answer_cancel(self._handle)
        with self._reading:
            library().seam_answer_close(self._handle)
            self.stop_reason = self.stop_reason or "cancelled"

    def __enter__(self) -> "Answer":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
