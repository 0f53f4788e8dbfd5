"""Makes three small tokenizers, and saves how transformers encodes texts and pairs with each."""

import json
from pathlib import Path

from tokenizers import Tokenizer, models, pre_tokenizers, processors
from transformers import PreTrainedTokenizerFast

HERE = Path(__file__).parent / "pairs"
WORDS = ["<pad>", "<s>", "</s>", "<unk>", *"abcdefghijkl"]
MARKERS = [("<s>", 1), ("</s>", 2)]
FRAMINGS = {
    "bert": processors.BertProcessing(("</s>", 2), ("<s>", 1)),
    "roberta": processors.RobertaProcessing(("</s>", 2), ("<s>", 1)),
    "xlnet": processors.TemplateProcessing(
        single="$A </s> <s>", pair="$A </s> $B:1 </s>:1 <s>:2", special_tokens=MARKERS
    ),
}
# Each way to be too long for ten tokens: one text or both, the first or the second, or alike.
LINES = [
    "a b\tc",
    "a b c d e f g h i j\tk l",
    "a\tb c d e f g h i j k",
    "a b c d e f\tg h i j k",
    "a b c d e\tf g h i j k",
    "a b c d e\tf g h i j",
    "a b c",
    "a b c d e f g h i j k l",
]

wanted = {}
for name, framing in FRAMINGS.items():
    core = Tokenizer(models.WordPiece({w: i for i, w in enumerate(WORDS)}, unk_token="<unk>"))
    core.pre_tokenizer, core.post_processor = pre_tokenizers.WhitespaceSplit(), framing
    side = "left" if name == "xlnet" else "right"
    settings = {
        "pad_token": "<pad>",
        "model_max_length": 10,
        "padding_side": side,
        "truncation_side": side,
    }
    (HERE / name).mkdir(parents=True, exist_ok=True)
    (HERE / name / "tokenizer.json").write_text(core.to_str() + "\n")
    (HERE / name / "tokenizer_config.json").write_text(json.dumps(settings) + "\n")
    encode = PreTrainedTokenizerFast(tokenizer_object=core, **settings)
    options = {"padding": "max_length", "truncation": True, "return_token_type_ids": True}
    wanted[name] = [dict(encode(*line.split("\t"), **options)) for line in LINES]
(HERE / "wanted.json").write_text(json.dumps({"lines": LINES, "wanted": wanted}) + "\n")
