"""Writes tokenizers/ends*.gguf, and ends.json: the tokens at which llama.cpp stops in each.

Its argument is the path of llama-tokenize. Run it after make_tokenizers.py.
"""

import json
import re
import subprocess
import sys
from pathlib import Path

import gguf

HERE = Path(__file__).parent / "tokenizers"
COMMON = "a b ab Ċ <s> <stop> <|im_start|> <|im_end|> <|endoftext|> <|end|> <|fim_prefix|>"
VOCABULARIES = {
    "ends-qwen": "<|fim_pad|> <|repo_name|> <|file_sep|> <|vision_end|> <|eot_id|> </s> [EOS]",
    "ends-starcoder": "<fim_pad> <reponame> <filename> <end_of_turn> <eos> <EOT>",
    "ends-harmony": "<|return|> <|call|> <PAD> <REPO>",
}


def write(path: Path, tokens: list[str]) -> None:
    writer = gguf.GGUFWriter(path, "qwen2")
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("qwen2")
    writer.add_token_list(tokens)
    # Older converters left the markers for code as user-defined tokens.
    for_code = ("<|fim", "<|repo", "<|file")
    writer.add_token_types([1] * 4 + [4 if t.startswith(for_code) else 3 for t in tokens[4:]])
    writer.add_token_merges(["a b"])
    writer.add_bos_token_id(tokens.index("<s>"))
    writer.add_eos_token_id(tokens.index("<stop>"))
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.close()


def main() -> None:
    ends = {}
    for name, markers in VOCABULARIES.items():
        path = HERE / f"{name}.gguf"
        write(path, f"{COMMON} {markers}".split())
        command = [sys.argv[1], "-m", str(path), "-p", "ab"]
        log = subprocess.run(command, capture_output=True, text=True, check=True).stderr
        ends[path.name] = sorted({int(i) for i in re.findall(r"EOG token +=  ?(\d+)", log)})
    (HERE / "ends.json").write_text(json.dumps(ends) + "\n")


if __name__ == "__main__":
    main()
