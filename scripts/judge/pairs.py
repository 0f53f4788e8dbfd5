"""Compares the ids, token types and masks that Seam makes of text data with transformers'.

Usage: pairs.py [FOLDER], which keeps the models and the data there.

One model returns its inputs, and another returns what transformers made of the same texts.
`seam verify` must find no difference between them, for each kind of file.
"""

import csv
import json
import sys
from pathlib import Path

import numpy as np
import onnx
from common import Scoreboard, scratch, seam, seam_json
from onnx import TensorProto, helper, numpy_helper
from transformers import AutoTokenizer

RERANKER = "cross-encoder/ms-marco-MiniLM-L6-v2"
INPUTS = ["input_ids", "token_type_ids", "attention_mask"]
LENGTH = 48
NO_DIFFERENCE_DB = 200
PAIRS = [
    ("How many people live in Berlin?", "Berlin had 3,520,031 registered inhabitants in 2019."),
    ('What is a "seam"; and why?', "Données naïves: 東京 is far, costs €5 (or $6) & takes 12½ h."),
    ("short query", "The passage runs on and on, past the length of the model. " * 12),
    ("A query that is much longer than its passage, and says so. " * 8, "A short passage."),
    ("Both halves of this pair are long. " * 9, "So the tokenizer cuts each of them in turn. " * 7),
    ("[CLS] typed by a user", "and [SEP] too"),
]


def save_models(folder: Path, wanted: np.ndarray) -> None:
    shape = [len(PAIRS), LENGTH]
    inputs = [helper.make_tensor_value_info(name, TensorProto.INT64, shape) for name in INPUTS]
    output = helper.make_tensor_value_info("all", TensorProto.FLOAT, [wanted.size])
    constants = [numpy_helper.from_array(np.array([-1]), "flat")]
    constants.append(numpy_helper.from_array(wanted, "wanted"))
    for name, sources in (("echo", INPUTS), ("wanted", ["wanted"])):
        nodes = [
            helper.make_node("Concat", sources, ["joined"], axis=0),
            helper.make_node("Reshape", ["joined", "flat"], ["row"]),
            helper.make_node("Cast", ["row"], ["all"], to=TensorProto.FLOAT),
        ]
        graph = helper.make_graph(nodes, name, inputs, [output], constants)
        model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)])
        onnx.save(model, folder / f"{name}.onnx")


def save_data(folder: Path) -> list[Path]:
    records = [{"id": i, "query": q, "passage": p, "score": 0.5} for i, (q, p) in enumerate(PAIRS)]
    paths = [folder / f"pairs.{suffix}" for suffix in ("txt", "jsonl", "json", "csv", "tsv")]
    paths[0].write_text("".join(f"{q}\t{p}\n" for q, p in PAIRS), encoding="utf-8")
    paths[1].write_text("".join(json.dumps(r) + "\n" for r in records))
    paths[2].write_text(json.dumps(records, indent=2))
    for path, delimiter in zip(paths[3:], ",\t", strict=True):
        with path.open("w", encoding="utf-8", newline="") as file:
            table = csv.DictWriter(file, list(records[0]), delimiter=delimiter)
            table.writeheader()
            table.writerows(records)
    return paths


def main() -> None:
    board, folder = Scoreboard(), Path(sys.argv[1] if sys.argv[1:] else scratch().name)
    tokenizer = AutoTokenizer.from_pretrained(RERANKER)
    tokenizer.save_pretrained(folder)
    queries, passages = map(list, zip(*PAIRS, strict=True))
    batch = tokenizer(queries, passages, padding="max_length", truncation=True, max_length=LENGTH)
    save_models(folder, np.concatenate([np.array(batch[name], np.int64) for name in INPUTS]))
    artifact = folder / "echo.seam"
    seam("compile", folder / "echo.onnx", "--target", "cpu", "-o", artifact)
    for path in save_data(folder):
        result = seam_json("verify", artifact, "--against", folder / "wanted.onnx", "--data", path)
        board.at_least(f"{path.name}, dB", result["outputs"][0]["sqnr_db"], NO_DIFFERENCE_DB)
    board.finish()


if __name__ == "__main__":
    main()
