"""Compares //examples:resnet with timm, on random images of several sizes.

usage: check_against_timm.py RESNET ARCHITECTURE [--model FILE] [FLAG ...]

RESNET is the program, and ARCHITECTURE is timm's name, such as resnet18. With no --model, the
weights are random. Other flags, such as --device, go to the program.
"""

import argparse
import subprocess
import sys
import tempfile
from pathlib import Path

# Before the imports that are slow, or may not be installed.
if {"-h", "--help"} & set(sys.argv[1:]):
    print(__doc__)
    sys.exit()

import numpy as np
import timm
import torch
from safetensors.torch import load_file, save_file

parser = argparse.ArgumentParser(usage=__doc__)
parser.add_argument("program")
parser.add_argument("architecture")
parser.add_argument("--model")
arguments, flags = parser.parse_known_args()

torch.manual_seed(1)
network = timm.create_model(arguments.architecture, zero_init_last=False)
worst = 0.0
with tempfile.TemporaryDirectory() as name, torch.no_grad():
    folder = Path(name)
    model = arguments.model or folder / "model.safetensors"
    if arguments.model:
        network.load_state_dict(load_file(model))
    else:
        for _ in range(20):  # Gives the running statistics sensible values.
            network(torch.randn(4, 3, 64, 64))
        save_file(network.state_dict(), model)
    network.eval()
    for shape in (2, 3, 224, 224), (3, 3, 97, 130), (1, 3, 5, 1):
        images = torch.randn(shape)
        np.save(folder / "x.npy", images.numpy())
        files = "--model", model, "--input", folder / "x.npy", "--logits", folder / "y.npy"
        subprocess.run([arguments.program, *files, *flags], check=True, stdout=subprocess.DEVNULL)
        expected = network(images).numpy()
        error = float(abs(np.load(folder / "y.npy") - expected).max() / abs(expected).max())
        print(f"{shape}: off by {error:.1e} of the largest logit")
        worst = error if not error <= worst else worst
sys.exit(0 if worst <= 1e-3 else 1)
