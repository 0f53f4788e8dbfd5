"""Holds encoders, classifiers and rerankers to transformers and sentence-transformers.

Usage: retrieval.py           judges tiny random models and two published ones
       retrieval.py --record  rewrites the tiny models and results that `go test` replays
"""

import json
import shutil
import string
import sys
import urllib.request
from pathlib import Path
from typing import Any

import tiny_models
import torch
import transformers as tf
from common import ROOT, Scoreboard, cosine, scratch, seam_json
from sentence_transformers import CrossEncoder, SentenceTransformer
from sentence_transformers.sentence_transformer import modules
from served import served

RECORDED = ROOT / "runtime/llm/testdata/encoders"
RERANKER, TAGGER = "cross-encoder/ms-marco-MiniLM-L6-v2", "dslim/bert-base-NER"
QUERY = "how many people live in berlin"
PASSAGES = ["berlin is known for its museums", "berlin has three million people", "a fox"]
WIDTH = 16
SIZE = {
    "hidden_size": WIDTH,
    "intermediate_size": 32,
    "num_attention_heads": 2,
    "num_hidden_layers": 3,
    "max_position_embeddings": 96,
    "vocab_size": tiny_models.Size.vocabulary,
    "pad_token_id": 0,
}
TOKENS = {"bos_token_id": 1, "eos_token_id": 2}
MODERN = {"local_attention": 6, "cls_token_id": 1, "sep_token_id": 2, **TOKENS}
# The keys of Nomic's published folders, which llama.cpp's converter reads.
NOMIC = {
    **dict.fromkeys(["causal", "prenorm", "rotary_emb_interleaved", "qkv_proj_bias"], False),
    **dict.fromkeys(["mlp_fc1_bias", "mlp_fc2_bias"], False),
    "activation_function": "swiglu",
    "rotary_emb_fraction": 1.0,
    "rotary_emb_base": 1000,
    "n_positions": 2048,
    "rotary_emb_scale_base": None,
    "max_trained_positions": 2048,
}
GROUPED = {"head_dim": 8, "num_key_value_heads": 1}
GEMMA = {"use_bidirectional_attention": True, "sliding_window": 16, "query_pre_attn_scalar": 8}
TAGS = {"id2label": dict(enumerate(["O", "B-PER", "I-PER", "I-LOC"]))}
# Each has its class, settings, pooling and the widths of its dense layers.
EMBEDDERS: dict[str, tuple[str, dict[str, Any], str, list[int]]] = {
    "modernbert": ("ModernBertModel", {**MODERN, "global_attn_every_n_layers": 2}, "mean", []),
    "nomic": ("NomicBertModel", NOMIC, "mean", []),
    "gemma": ("Gemma3TextModel", {**GEMMA, **GROUPED, "num_hidden_layers": 6}, "mean", [24, 16]),
    "qwen3": ("Qwen3Model", {**GROUPED, "tie_word_embeddings": True}, "lasttoken", []),
}
CLASSIFIERS: dict[str, tuple[str, dict[str, Any]]] = {
    "bert-labels": ("BertForSequenceClassification", {"num_labels": 3}),
    "bert-tags": ("BertForTokenClassification", TAGS),
    "bert-span": ("BertForQuestionAnswering", {}),
    "roberta-score": ("XLMRobertaForSequenceClassification", {"num_labels": 1}),
    "modernbert-score": (
        "ModernBertForSequenceClassification",
        {**MODERN, "num_labels": 1, "classifier_pooling": "mean", "norm_bias": True},
    ),
}


def save(folder: Path, name: str, settings: dict[str, Any]) -> None:
    kind = getattr(tf, name)
    model = kind(kind.config_class(**SIZE | settings))
    tiny_models.randomize(model, WIDTH)
    model.save_pretrained(folder)


def save_embedder(folder: Path) -> None:
    name, settings, pooling, widths = EMBEDDERS[folder.name]
    save(folder, name, settings)
    tiny_models.save_tokenizer(folder)
    (folder / "chat_template.jinja").unlink()  # it would be applied to each text
    tokenizer = tf.AutoTokenizer.from_pretrained(folder)
    tokenizer.pad_token = tokenizer.eos_token
    tokenizer.save_pretrained(folder)
    steps = [modules.Transformer(str(folder)), modules.Pooling(WIDTH, pooling)]
    for inputs, outputs in zip([WIDTH, *widths], widths, strict=False):
        steps.append(modules.Dense(inputs, outputs, False, torch.nn.Identity()))
    prompts = {"query": "query: ", "document": "passage: "}
    whole = SentenceTransformer(modules=[*steps, modules.Normalize()], prompts=prompts)
    whole.save(str(folder), create_model_card=False)


def save_classifier(folder: Path) -> None:
    save(folder, *CLASSIFIERS[folder.name])
    letters = list(string.ascii_lowercase)
    words = ["[PAD]", "[CLS]", "[SEP]", "[UNK]", "[MASK]", *letters, *(f"##{c}" for c in letters)]
    words += [*QUERY.split(), "has", "three", "million"]
    tf.BertTokenizer({word: i for i, word in enumerate(words)}).save_pretrained(folder)


def embedding_cases(folder: Path) -> list[dict[str, Any]]:
    model = SentenceTransformer(str(folder))
    return [
        {"input": {"Text": text, "Task": task}, "vector": vector.tolist()}
        for text, task in ((QUERY, "query"), (PASSAGES[0], "document"), (PASSAGES[2], ""))
        for vector in [model.encode(text, prompt_name=task or None)]
    ]


def best_span(source: str, passage: str) -> list[dict[str, Any]]:
    """transformers has no pipeline for this head, so the span is read from its logits."""
    tokenizer = tf.AutoTokenizer.from_pretrained(source)
    inputs = tokenizer(QUERY, passage, return_tensors="pt")
    result = tf.AutoModelForQuestionAnswering.from_pretrained(source)(**inputs)
    places = [i for i, text in enumerate(inputs.sequence_ids()) if text == 1]
    starts, ends = (x[0, [*places, 0]].softmax(0)[:-1] for x in result[:2])
    table = torch.outer(starts, ends).triu().tril(14)
    first, last = divmod(int(table.argmax()), len(places))
    text = tokenizer.decode(inputs.input_ids[0, places[first] : places[last] + 1])
    return [{"label": "answer", "score": table.max().item(), "text": text}]


def labels_of(source: str, text: str, pair: str) -> list[dict[str, Any]]:
    kind = tf.AutoConfig.from_pretrained(source).architectures[0]
    if kind.endswith("Answering"):
        return best_span(source, pair)
    if kind.endswith("TokenClassification"):
        found = tf.pipeline("token-classification", source, aggregation_strategy="simple")(text)
        return [{"label": x["entity_group"], "score": float(x["score"])} for x in found]
    ranked = tf.pipeline("text-classification", source, top_k=None)
    return list(ranked([{"text": text, "text_pair": pair}])[0])


def classifier_cases(source: str, texts: list[str]) -> list[dict[str, Any]]:
    tags = "tags" in source or source == TAGGER
    inputs = [(text, "") if tags else (QUERY, text) for text in texts]
    return [{"input": {"Text": a, "Pair": b}, "labels": labels_of(source, a, b)} for a, b in inputs]


def make(root: Path) -> dict[str, list[dict[str, Any]]]:
    cases = {}
    for name in EMBEDDERS:
        save_embedder(root / name)
        cases[name] = embedding_cases(root / name)
        tiny_models.convert(
            root / name, root / f"{name}.gguf", sentence_transformers_dense_modules=True
        )
        cases[f"{name}.gguf"] = cases[name][-1:]  # GGUF keeps no prompts
    for name in CLASSIFIERS:
        save_classifier(root / name)
        cases[name] = classifier_cases(str(root / name), PASSAGES[:2])
    return cases


def post(url: str, body: dict[str, Any]) -> Any:
    request = urllib.request.Request(
        url, json.dumps(body).encode(), {"Content-Type": "application/json"}
    )
    with urllib.request.urlopen(request) as response:
        return json.load(response)


def judge(board: Scoreboard, source: Path, case: dict[str, Any], *flags: str) -> None:
    given, what = case["input"], " ".join([source.name, *flags])
    if "vector" in case:
        with served(source, *flags) as url:
            body = {"input": given["Text"], "prompt_name": given["Task"]}
            got = post(f"{url}/embeddings", body)["data"][0]["embedding"]
        board.at_least(what, cosine(case["vector"], got), 0.999 if flags else 0.999999)
        return
    pair = ["--text-pair", given["Pair"]] if given["Pair"] else []
    got = seam_json("run", source, "--text", given["Text"], *pair, *flags)["labels"]
    names = [[x["label"] for x in labels] for labels in (case["labels"], got)]
    board.holds(f"{what}: labels", names[0] == names[1], " ".join(names[1]))
    errors = [abs(a["score"] - b["score"]) for a, b in zip(case["labels"], got, strict=False)]
    board.at_most(f"{what}: scores", max(errors, default=1), 0.02 if flags else 1e-4)


def judge_published(board: Scoreboard) -> None:
    want = CrossEncoder(RERANKER).predict([(QUERY, passage) for passage in PASSAGES])
    with served(Path(f"hf:{RERANKER}")) as url:
        got = post(f"{url}/rerank", {"query": QUERY, "documents": PASSAGES})["results"]
    board.holds("the reranker's order", [x["index"] for x in got] == list(want.argsort()[::-1]))
    error = max(abs(x["relevance_score"] - want[x["index"]]) for x in got)
    board.at_most("the reranker's scores", error, 1e-4)
    text = "Wolfgang Schmidt left Siemens for a job in New York."
    with scratch() as folder:  # the published one has no tokenizer.json
        tf.pipeline("token-classification", TAGGER).save_pretrained(folder)
        judge(board, Path(folder), classifier_cases(TAGGER, [text])[0])


def main() -> None:
    if sys.argv[1:] == ["--record"]:
        shutil.rmtree(RECORDED, ignore_errors=True)
        cases = make(RECORDED)
        (RECORDED / "expected.json").write_text(json.dumps(cases) + "\n")
        return
    board = Scoreboard()
    with scratch() as root:
        for name, of_model in make(Path(root)).items():
            size = "--context=64" if name.startswith("qwen3") else "--dim=sequence_length=64"
            batch = [] if name.startswith("qwen3") else ["--dim=batch_size=1"]
            for flags in ([], ["--target=sm8750", "--placement=max", size, *batch]):
                judge(board, Path(root) / name, of_model[0], *flags)
    judge_published(board)
    board.finish()


if __name__ == "__main__":
    main()
