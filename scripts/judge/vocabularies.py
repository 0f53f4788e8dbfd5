"""Token ids against llama.cpp's vocabulary tests, and against Hugging Face's tokenizers.

With --quick, only llama.cpp's tests run, and nothing is downloaded but its source.
"""

import json
import random
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import llamacpp
from common import Scoreboard, scratch, seam_json

SEPARATOR = "\n__ggml_vocab_test__\n"
PUBLISHED = [
    llamacpp.SMOLLM2,  # byte-level BPE
    "openai-community/gpt2",
    "FacebookAI/roberta-base",
    "sentence-transformers/all-MiniLM-L6-v2",  # WordPiece
    "google-bert/bert-base-multilingual-cased",
    "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2",  # Unigram
    "google-t5/t5-small",
]
FRAGMENTS = [
    *"the Quick brown FOX it's I'LL 7 7777 3.14 naïve Straße İstanbul ΟΔΟΣ привет".split(),
    *"你好 こんにちは 한국어 नमस्ते ไทย 🦙 😶‍🌫️ ½ ﬁ ² $ ... <s> </s> [SEP] <mask> <|im_end|>".split(),
    *["e\u0301", " ", " ", " ", "   ", "\n", "\n\n", "\r\n", "\t", "\u00a0", "\u3000", "\x07", "▁"],
]


def tokenize(model: Path, text: str, *flags: str) -> list[int]:
    prompt = Path(scratch().name) / "prompt.txt"
    prompt.write_bytes(text.encode())
    return list(seam_json("tokenize", model, "--prompt-file", prompt, *flags)["tokens"])


def first_difference(want: list[int], got: list[int]) -> str:
    at = next((i for i, pair in enumerate(zip(want, got, strict=False)) if len(set(pair)) > 1), 0)
    return f"{len(want)} ids" if want == got else f"at {at}: {want[at:][:6]} != {got[at:][:6]}"


def llama_cpp_tests(board: Scoreboard) -> None:
    for texts_file in sorted((llamacpp.source() / "models").glob("ggml-vocab-*.gguf.inp")):
        model = texts_file.with_suffix("")
        texts = texts_file.read_bytes().decode().split(SEPARATOR)[:-1]
        answers = texts_file.with_suffix(".out").read_text().split("\n")
        wrong = [
            text
            for text, ids in zip(texts, answers, strict=False)
            if tokenize(model, text, "--no-special") != [int(i) for i in ids.split()]
        ]
        board.holds(model.stem, not wrong, f"{len(texts) - len(wrong)} of {len(texts)} {wrong[:2]}")


def mixed_text() -> str:
    rng = random.Random(0)
    return "".join(rng.choice(FRAGMENTS) + rng.choice(["", " "]) for _ in range(5000))


def sentencepiece_folders() -> Iterator[Path]:
    """Llama 2's vocabulary as a tokenizer.json, in each form that published files have."""
    import gguf
    from tokenizers import Tokenizer, models, normalizers, pre_tokenizers

    fields: Any = gguf.GGUFReader(llamacpp.source() / "models" / "ggml-vocab-llama-spm.gguf").fields
    ids = {piece: i for i, piece in enumerate(fields["tokenizer.ggml.tokens"].contents())}
    cuts = ((piece[:n], piece[n:]) for piece in ids for n in range(1, len(piece)))
    merges = [(left, right) for left, right in cuts if left in ids and right in ids]
    spaces = normalizers.Replace(" ", "▁")
    forms = {
        "llama2": (normalizers.Sequence([normalizers.Prepend("▁"), spaces]), None),
        "mistral": (None, pre_tokenizers.Metaspace(prepend_scheme="first", split=False)),
        "gemma": (spaces, pre_tokenizers.Split(" ", "merged_with_previous")),
    }
    for name, (normalizer, pre_tokenizer) in forms.items():
        bpe = models.BPE(ids, merges, unk_token="<unk>", byte_fallback=True, fuse_unk=True)
        tokenizer = Tokenizer(bpe)
        tokenizer.normalizer, tokenizer.pre_tokenizer = normalizer, pre_tokenizer
        tokenizer.add_special_tokens(["<unk>", "<s>", "</s>"])
        tokenizer.add_tokens(["<mask>"])
        folder = Path(scratch().name) / f"{name}-form"
        folder.mkdir()
        tokenizer.save(str(folder / "tokenizer.json"))
        yield folder


def tokenizer_json_tests(board: Scoreboard) -> None:
    from huggingface_hub import hf_hub_download
    from tokenizers import Tokenizer

    published = {name: Path(hf_hub_download(name, "tokenizer.json")).parent for name in PUBLISHED}
    for name, folder in (published | {f.name: f for f in sentencepiece_folders()}).items():
        settings = json.loads((folder / "tokenizer.json").read_text())
        reference = Tokenizer.from_str(json.dumps(settings | {"padding": None, "truncation": None}))
        want, got = reference.encode(mixed_text()).ids, tokenize(folder, mixed_text(), "--raw")
        board.holds(name, want == got, first_difference(want, got))


if __name__ == "__main__":
    scoreboard = Scoreboard()
    llama_cpp_tests(scoreboard)
    if "--quick" not in sys.argv:
        tokenizer_json_tests(scoreboard)
    scoreboard.finish()
