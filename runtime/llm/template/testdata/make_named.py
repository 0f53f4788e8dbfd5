"""Writes named.json: what llama.cpp renders with each of its built-in templates.

Its argument is the path of libllama.so.
"""

import ctypes
import json
import sys
from pathlib import Path

TURNS = [("user", " U1 "), ("assistant", " A1\n"), ("user", "U2"), ("user", "U3")]
CONVERSATIONS = [(TURNS[:1], True), ([("system", " S\n"), *TURNS], True), (TURNS[:2], False)]


def render(library: ctypes.CDLL, name: bytes, turns: list[tuple[str, str]], prompt: bool) -> str:
    words = [word.encode() for turn in turns for word in turn]
    messages, out = (ctypes.c_char_p * len(words))(*words), ctypes.create_string_buffer(4096)
    count = ctypes.c_size_t(len(turns))
    length = library.llama_chat_apply_template(name, messages, count, prompt, out, len(out))
    return out.raw[:length].decode()


def main() -> None:
    library, names = ctypes.CDLL(sys.argv[1]), (ctypes.c_char_p * 256)()
    count = library.llama_chat_builtin_templates(names, ctypes.c_size_t(len(names)))
    lines = []
    for name in filter(None, names[:count]):
        texts = [render(library, name, *conversation) for conversation in CONVERSATIONS]
        lines.append(f'"{name.decode()}": {json.dumps(texts, ensure_ascii=False)}')
    (Path(__file__).parent / "named.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")


if __name__ == "__main__":
    main()
