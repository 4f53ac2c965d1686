"""Checks the trainer on a GPU, and prints its benchmark: `python -m gpu_check [--device cpu]`.

It needs no network, and takes less than ten minutes. With `--device cpu` it rehearses every part at
tiny sizes. docs/how-to/gpu.md describes the parts. `tools/dev gpu-check` packs all that it needs:

- On `PATH`: `waypost` with its trainer and recipes, `waypost-trainer-bench` and
  `waypost-cuda-check`.
- On `PYTHONPATH`: this package, `bench/eager.py` and `bench/with_peft.py` from tools/, and
  `rigs/tiny_models.py` from tests/.
- Python packages: `transformers` and `peft`, with what they import. PyTorch and NumPy are the
  machine's own.
"""
