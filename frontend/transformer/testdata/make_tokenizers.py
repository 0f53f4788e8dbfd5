"""Trains the small tokenizers in tokenizers/, and writes the ids that their libraries give."""

import io
import json
import shutil
from pathlib import Path
from typing import Any

import gguf
import sentencepiece
from tokenizers import AddedToken, Regex, Tokenizer, models, normalizers, processors, trainers
from tokenizers import pre_tokenizers as pre

OUT = Path(__file__).parent / "tokenizers"
TEXTS = [
    "",
    "It's 7777   o'clock, they'LL say!\n\n  Naïve café 12.5 +$3",
    " the seams 你好 🦙 ﬁne e\u0301 ",
    "<s>the <think>seam</s> seam<s>",
]
CORPUS = [*TEXTS[1:2] * 9, "the seam of the seams is a fine seam, it's said", "77 777 7777 +$ '"]
GPT2 = r"'s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)"
LLAMA3 = (
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}"
    r"| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+"
)
# The patterns of published tokenizer.json files, and llama.cpp's for a file that names none.
PRE_TOKENIZERS = {
    "gpt-2": [GPT2],
    "smollm": [r"\p{N}", GPT2],
    "llama-bpe": [LLAMA3],
    "qwen2": [LLAMA3.replace("{1,3}", "")],
    "default": [r"[\p{P}\$\+<=>\^~\|]+", GPT2, r"\p{N}+", "[0-9][0-9][0-9]"],
}
MARKERS = ["<unk>", "<s>", "</s>"]
expected: dict[str, list[list[int]]] = {}


def record(name: str, tokenizer: Tokenizer) -> None:
    expected[name] = [tokenizer.encode(text).ids for text in TEXTS]


def save(name: str, tokenizer: Tokenizer) -> None:
    (OUT / name).mkdir()
    tokenizer.save(str(OUT / name / "tokenizer.json"), pretty=False)
    record(name, tokenizer)


def write_gguf(name: str, model: str, tokens: list[str], types: list[int], **keys: Any) -> None:
    writer = gguf.GGUFWriter(OUT / name, "llama")
    keys |= {"tokenizer_model": model, "token_list": tokens, "token_types": types}
    for key, value in keys.items():
        getattr(writer, f"add_{key}")(value)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.close()


def spellings(tokenizer: Tokenizer) -> list[str]:
    return [str(tokenizer.id_to_token(i)) for i in range(tokenizer.get_vocab_size())]


def byte_level() -> None:
    tokenizer, whole = Tokenizer(models.BPE()), pre.ByteLevel(False, use_regex=False)
    tokenizer.pre_tokenizer = whole  # so that some merges cross what a pre-tokenizer cuts
    trainer = trainers.BpeTrainer(
        vocab_size=300, special_tokens=MARKERS, initial_alphabet=pre.ByteLevel.alphabet()
    )
    tokenizer.train_from_iterator(CORPUS, trainer)
    tokenizer.add_tokens(["<think>"])
    for name, patterns in PRE_TOKENIZERS.items():
        tokenizer.pre_tokenizer = pre.Sequence(
            [*(pre.Split(Regex(p), "isolated") for p in patterns), whole]
        )
        tokenizer.model.ignore_merges = name == "llama-bpe"
        record(f"pre {name}", tokenizer)
    merges = [" ".join(pair) for pair in json.loads(tokenizer.to_str())["model"]["merges"]]
    tokens = spellings(tokenizer)
    types = [3] * len(MARKERS) + [1] * (len(tokens) - len(MARKERS) - 1) + [4]
    write_gguf("bpe.gguf", "gpt2", tokens, types, token_merges=merges, eos_token_id=2)
    tokenizer.normalizer = normalizers.NFC()
    tokenizer.pre_tokenizer = pre.Sequence([pre.Digits(True), pre.ByteLevel(True)])
    tokenizer.add_special_tokens([AddedToken("</s>", rstrip=True, special=True)])
    tokenizer.post_processor = processors.RobertaProcessing(("</s>", 2), ("<s>", 1))
    save("byte-level", tokenizer)


def with_metaspace(name: str, model: Any, trainer: Any, **metaspace: Any) -> None:
    tokenizer = Tokenizer(model)
    tokenizer.normalizer, tokenizer.pre_tokenizer = normalizers.NFKC(), pre.Metaspace(**metaspace)
    tokenizer.train_from_iterator(CORPUS, trainer)
    save(name, tokenizer)


def word_piece() -> None:
    tokenizer = Tokenizer(models.WordPiece(unk_token="<unk>"))
    tokenizer.normalizer, tokenizer.pre_tokenizer = (
        normalizers.BertNormalizer(),
        pre.BertPreTokenizer(),
    )
    tokenizer.train_from_iterator(
        CORPUS, trainers.WordPieceTrainer(vocab_size=70, special_tokens=MARKERS)
    )
    tokenizer.post_processor = processors.TemplateProcessing(
        "<s> $A </s>", special_tokens=[("<s>", 1), ("</s>", 2)]
    )
    save("wordpiece", tokenizer)
    tokens = spellings(tokenizer)[len(MARKERS) :]
    tokens = MARKERS + [t[2:] if t.startswith("##") else "▁" + t for t in tokens]
    types = [3 if token in MARKERS else 1 for token in tokens]
    write_gguf(
        "wordpiece.gguf", "bert", tokens, types, unk_token_id=0, bos_token_id=1, sep_token_id=2
    )
    expected["wordpiece.gguf"] = expected["wordpiece"]


def gemma4() -> None:
    tokenizer = Tokenizer(models.BPE(byte_fallback=True))
    tokenizer.normalizer = normalizers.Replace(" ", "▁")
    tokenizer.train_from_iterator(CORPUS, trainers.BpeTrainer(vocab_size=70))
    merges = [tuple(pair) for pair in json.loads(tokenizer.to_str())["model"]["merges"]]
    tokens = MARKERS + [f"<0x{byte:02X}>" for byte in range(256)] + spellings(tokenizer)
    tokenizer.model = models.BPE({t: i for i, t in enumerate(tokens)}, merges, byte_fallback=True)
    tokenizer.add_special_tokens(MARKERS)
    tokenizer.post_processor = processors.TemplateProcessing("<s> $A", special_tokens=[("<s>", 1)])
    types = [3 if t in MARKERS else 6 if t.startswith("<0x") else 1 for t in tokens]
    pairs = [" ".join(pair) for pair in merges]
    write_gguf("gemma4.gguf", "gemma4", tokens, types, token_merges=pairs, bos_token_id=1)
    record("gemma4.gguf", tokenizer)


def sentence_piece() -> None:
    proto = io.BytesIO()
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(CORPUS), model_writer=proto, model_type="bpe", vocab_size=320,
        byte_fallback=True, normalization_rule_name="identity", remove_extra_whitespaces=False,
        minloglevel=2,
    )  # fmt: skip
    sp = sentencepiece.SentencePieceProcessor(model_proto=proto.getvalue())
    ids = range(sp.vocab_size())
    types = [3 if i < len(MARKERS) else 6 if sp.is_byte(i) else 1 for i in ids]
    tokens, scores = [sp.id_to_piece(i) for i in ids], [sp.get_score(i) for i in ids]
    write_gguf("sentencepiece.gguf", "llama", tokens, types, token_scores=scores)
    # SentencePiece itself reads no markers, so the last text is left out.
    expected["sentencepiece.gguf"] = [sp.encode(text, add_bos=True) for text in TEXTS[:-1]]


shutil.rmtree(OUT, ignore_errors=True)
OUT.mkdir()
byte_level()
word_piece()
sentence_piece()
gemma4()
with_metaspace(
    "metaspace-bpe",
    models.BPE(unk_token="<unk>", fuse_unk=True),
    trainers.BpeTrainer(vocab_size=70, special_tokens=MARKERS),
    prepend_scheme="first",
    split=False,
)
with_metaspace(
    "unigram",
    models.Unigram(),
    trainers.UnigramTrainer(vocab_size=70, special_tokens=MARKERS, unk_token="<unk>"),
)
(OUT / "expected.json").write_text(json.dumps({"texts": TEXTS, "ids": expected}) + "\n")
