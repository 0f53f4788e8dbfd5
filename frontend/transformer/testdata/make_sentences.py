"""Makes sentences/: side files for the tiny models, and what sentence-transformers gives with them.

common/ goes over a model's folder, and then one of the others. Run it from the repository's root
after make.py.
"""

import json
import shutil
import tempfile
from pathlib import Path
from typing import Any

import tokenizers
import torch
import transformers
from sentence_transformers import SentenceTransformer
from sentence_transformers.sentence_transformer import modules

HERE = Path(__file__).parent
OUT = HERE / "sentences"
TEXTS = ["a B c d e", "d a"]
SIDE_FILES = ["modules.json", "sentence_bert_config.json", "config_sentence_transformers.json"]


def make_common() -> None:
    words = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", *"abcdefghijABCDEFGHIJ"]
    vocabulary = {word: i for i, word in enumerate(words)}
    tokenizer = tokenizers.Tokenizer(tokenizers.models.WordPiece(vocabulary, unk_token="[UNK]"))
    tokenizer.pre_tokenizer = tokenizers.pre_tokenizers.WhitespaceSplit()
    tokenizer.post_processor = tokenizers.processors.BertProcessing(("[SEP]", 3), ("[CLS]", 2))
    (OUT / "common" / "onnx").mkdir(parents=True)
    tokenizer.save(str(OUT / "common" / "tokenizer.json"), pretty=False)
    settings = {"tokenizer_class": "PreTrainedTokenizerFast", "pad_token": "[PAD]"}
    (OUT / "common" / "tokenizer_config.json").write_text(json.dumps(settings))

    class States(torch.nn.Module):
        def __init__(self) -> None:
            super().__init__()
            self.bert = transformers.AutoModel.from_pretrained(
                HERE / "bert", attn_implementation="eager"
            )

        def forward(self, ids: Any, mask: Any) -> Any:
            return self.bert(ids, (mask[:, None, None, :] - 1.0) * 1e4).last_hidden_state

    names, ones = ["input_ids", "attention_mask"], torch.ones(2, 5, dtype=torch.int64)
    torch.onnx.export(
        States().eval(),
        (ones, ones),
        OUT / "common" / "onnx" / "model.onnx",
        input_names=names,
        output_names=["last_hidden_state"],
        dynamic_axes={name: {0: "batch_size", 1: "sequence_length"} for name in names},
        dynamo=False,
    )


def variants() -> dict[str, tuple[str, list[Any], dict[str, Any]]]:
    """Each has its model, the modules after it, and the options of the whole."""
    torch.manual_seed(0)
    norm = modules.LayerNorm(12)
    torch.nn.init.normal_(norm.norm.weight)
    torch.nn.init.normal_(norm.norm.bias)
    plain = modules.Dense(12, 10, bias=False, activation_function=torch.nn.Identity())
    layers = [modules.Dense(16, 12), modules.Dropout(), norm, plain, modules.Normalize()]
    prompted = {"prompts": {"query": "j "}, "default_prompt_name": "query"}
    return {
        "cls": ("bert", [modules.Pooling(16, "cls")], {}),
        "all-poolings": ("bert", [modules.Pooling(16, modules.Pooling.POOLING_MODES)], {}),
        "layers": ("bert", [modules.Pooling(16, "mean"), *layers], {"truncate_dim": 7}),
        "texts": ("bert", [modules.Pooling(16, "mean")], prompted),
        "decoder": ("qwen3", [modules.Pooling(16, "lasttoken"), modules.Normalize()], {}),
    }


def main() -> None:
    shutil.rmtree(OUT, ignore_errors=True)
    make_common()
    lines = []
    for name, (base, after, options) in variants().items():
        with tempfile.TemporaryDirectory() as scratch:
            folder, saved = Path(scratch) / "model", Path(scratch) / "saved"
            shutil.copytree(HERE / base, folder)
            shutil.copytree(OUT / "common", folder, dirs_exist_ok=True)
            model = SentenceTransformer(
                modules=[modules.Transformer(str(folder)), *after], **options
            )
            model.save(str(saved), create_model_card=False)
            for path in saved.iterdir():
                if path.is_file() and path.name not in SIDE_FILES:
                    path.unlink()
            if name == "texts":  # as older versions wrote them
                settings = {"max_seq_length": 6, "do_lower_case": True}
                (saved / SIDE_FILES[1]).write_text(json.dumps(settings))
            shutil.copytree(saved, OUT / name)
            shutil.copytree(saved, folder, dirs_exist_ok=True)
            model = SentenceTransformer(str(folder), model_kwargs={"dtype": torch.float32})
            vectors = model.encode(TEXTS, normalize_embeddings=True).astype(float).round(4)
            lines.append(f'"{name}": {json.dumps(vectors.tolist())}')
    (OUT / "expected.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")


if __name__ == "__main__":
    main()
