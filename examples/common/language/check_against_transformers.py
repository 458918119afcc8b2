"""Compares //examples:gpt2 or //examples:llama with transformers: tokens, logits and speed.

usage: check_against_transformers.py PROGRAM MODEL_DIR DEVICE[=BUDGET]...

The tokens must be those of transformers in float32. The logits must agree with its float32 ones
within rounding, and so be closer to them than its own bfloat16 run is. If MODEL_DIR has no weights,
a seeded model of its config.json is saved there first, in shards.
"""

import pathlib
import subprocess
import sys
import tempfile
import time
from typing import Any

# Before the imports that are slow, or may not be installed.
if {"-h", "--help"} & set(sys.argv[1:]):
    print(__doc__)
    sys.exit()

import numpy as np
import tokenizers
import torch
import transformers

PROMPTS = [
    "The quick brown fox",
    "Wait... what?! \"It's over,\" she said (twice); they'll go.",
    "In 1969, 3.14159 * 2 = 6.28318 and $1,000,000",
    "Zoë aß crème brûlée in 東京 🙂, дa",
    "<|im_start|>user\ndef f(x):\n    return  x\t# note<|im_end|>\n<|im_start|>assistant\n",
]


def greedy_text(model: Any, ids: list[int], count: int) -> tuple[list[int], float]:
    """The text, and the seconds for a token after the second."""
    ends = np.atleast_1d(model.generation_config.eos_token_id)
    text, past, fresh = list(ids), None, ids
    times: list[float] = []
    with torch.inference_mode():
        while len(times) < count and (not times or text[-1] not in ends):
            out = model(torch.tensor([fresh], device=model.device), past_key_values=past)
            past, fresh = out.past_key_values, [int(out.logits[0, -1].argmax())]
            text += fresh
            times.append(time.perf_counter())
    return text, (times[-1] - times[1]) / (len(times) - 2) if len(times) > 2 else np.nan


def logits_along(model: Any, text: list[int], prompt_length: int) -> Any:
    """Given the same text, two runs can be compared even where they would choose other tokens."""
    with torch.inference_mode():
        logits = model(torch.tensor([text[:-1]], device=model.device)).logits
    return logits[0, prompt_length - 1 :].float().cpu().numpy()


def run_program(program: str, folder: str, prompt: str, run: str) -> tuple[dict[str, str], Any]:
    device, _, budget = run.partition("=")
    with tempfile.NamedTemporaryFile(suffix=".npy") as saved:
        command = [program, "--model", folder, "--prompt", prompt, "--device", device]
        command += ["--ids", "--logits", saved.name, *(["--budget", budget] * bool(budget))]
        output = subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout
        lines = output.rpartition(b"\n\ndevice")[2].decode().splitlines()
        return dict(line.split(": ", 1) for line in lines), np.load(saved.name)


def main(program: str, folder: str, *runs: str) -> int:
    transformers.logging.set_verbosity_error()
    models = transformers.AutoModelForCausalLM
    if not any(pathlib.Path(folder).glob("*.safetensors")):
        torch.manual_seed(1)
        config = transformers.AutoConfig.from_pretrained(folder)
        models.from_config(config).save_pretrained(folder, max_shard_size="100MB")
    device = "cuda" if torch.cuda.is_available() else "cpu"
    exact, rounded = (
        models.from_pretrained(folder, dtype=dtype).to(device).eval()
        for dtype in (torch.float32, torch.bfloat16)
    )
    tokenizer = tokenizers.Tokenizer.from_file(f"{folder}/tokenizer.json")
    failures = 0
    for prompt in PROMPTS:
        ids = tokenizer.encode(prompt).ids
        text, seconds = greedy_text(exact, ids, 32)
        logits = logits_along(exact, text, len(ids))
        theirs = float(np.abs(logits_along(rounded, text, len(ids)) - logits).max())
        for run in runs:
            facts, scores = run_program(program, folder, prompt, run)
            same = facts["ids"].split() == [str(token) for token in text]
            error = float(np.abs(scores - logits).max()) if same else np.inf
            # Real logits reach the hundreds, and float32 rounds in proportion on both sides.
            failures += not error < min(theirs, 5e-5 * float(np.abs(logits).max()))
            ours = 1 / float(facts.get("tokens a second", "nan"))
            print(
                f"{run}: same tokens {same}, logits within {error:.1e} (bfloat16: {theirs:.1e}),"
                f" {ours * 1e3:.3f} ms a token (transformers: {seconds * 1e3:.2f}),"
                f" peak {facts['peak bytes']}, uploaded {facts['bytes to device']}",
                flush=True,
            )
    return min(failures, 1)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
