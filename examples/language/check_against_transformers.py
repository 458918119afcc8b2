"""Compares //examples:gpt2 with transformers: tokens, logits and speed.

usage: check_against_transformers.py PROGRAM MODEL_DIR DEVICE[=BUDGET]...

If MODEL_DIR has only the tokenizer's files, a seeded random model is saved there first.
"""

import pathlib
import subprocess
import sys
import tempfile
import time
from typing import Any

import numpy as np
import torch
import transformers

PROMPTS = [
    "The quick brown fox",
    "Wait... what?! \"It's over,\" she said (twice); they'll go.",
    "In 1969, 3.14159 * 2 = 6.28318 and $1,000,000",
    "Zoë aß crème brûlée in 東京 🙂, дa",
    "def f(x):\n    return  x\t# note",
]


def expected(model: Any, ids: list[int], count: int) -> tuple[list[int], Any, float]:
    """The greedy text, each step's logits, and the seconds for a token after the second."""
    logits: list[Any] = []
    text, times, past, fresh = list(ids), [], None, ids
    with torch.inference_mode():
        while len(logits) < count and (not logits or text[-1] != model.config.eos_token_id):
            out = model(torch.tensor([fresh], device=model.device), past_key_values=past)
            logits.append(out.logits[0, -1])
            past, fresh = out.past_key_values, [int(logits[-1].argmax())]
            text += fresh
            times.append(time.perf_counter())
    seconds = (times[-1] - times[1]) / (len(times) - 2)
    return text, torch.stack(logits).cpu().numpy(), seconds


def main(program: str, folder: str, *runs: str) -> int:
    if not (pathlib.Path(folder) / "model.safetensors").exists():
        torch.manual_seed(1)
        transformers.GPT2LMHeadModel(transformers.GPT2Config()).save_pretrained(folder)
    model = transformers.GPT2LMHeadModel.from_pretrained(folder).eval()
    tokenizer = transformers.GPT2Tokenizer.from_pretrained(folder)
    failures = 0
    for run in runs:
        device, _, budget = run.partition("=")
        model.to("cuda" if device.startswith("cuda") else "cpu")
        for prompt in PROMPTS:
            text, logits, seconds = expected(model, tokenizer.encode(prompt), 32)
            with tempfile.NamedTemporaryFile(suffix=".npy") as saved:
                command = [program, "--model", folder, "--prompt", prompt, "--device", device]
                command += ["--ids", "--logits", saved.name, *(["--budget", budget] * bool(budget))]
                output = subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout
                lines = output.rpartition(b"\n\ndevice")[2].decode().splitlines()
                facts = dict(line.split(": ", 1) for line in lines)
                same = facts["ids"].split() == [str(token) for token in text]
                error = float(np.abs(np.load(saved.name) - logits).max()) if same else np.inf
            ours = 1 / float(facts["tokens a second"])
            # Real logits reach the hundreds, and float32 rounds in proportion on both sides.
            failures += not error < 5e-5 * float(np.abs(logits).max())
            print(
                f"{run}: same tokens {same}, logits within {error:.1e}, {ours * 1e3:.3f} ms/token,"
                f" transformers {seconds * 1e3:.2f} ms, {seconds / ours:.2f} times as fast,"
                f" peak {facts['peak bytes']}, uploaded {facts['bytes to device']}",
                flush=True,
            )
    return min(failures, 1)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
