# A character-level GPT with the settings of nanoGPT's CPU recipe. Any of them can be overridden:
#
#   waypost train trainer/recipes/char_lm.yaml data.path=book.txt model.layers=6

recipe: char_lm

data:
  path: null # A text file. Its last tenth is held out.
  cache: null # For a large file's tokens. By default, ~/.cache/waypost/tokens.

steps: 2000
batch_size: 12 # On each rank.
accumulation: 1 # The batches that are added up for one step.
seed: 1337
precision: fp32 # Or bf16, as autocast.
device: auto # Or cpu, cuda, cuda:1 and so on.
data_parallel: true # With false, each task of a launcher trains by itself.
optimize: true # With false, LibTorch's own layers and optimizer, for comparison.
log_every: 10

model:
  layers: 4
  heads: 4
  width: 128
  context: 64
  dropout: 0.0

optimizer: # AdamW.
  learning_rate: 1.0e-3
  warmup_steps: 100
  decay: cosine # Or linear, or constant.
  final_learning_rate: 1.0e-4
  beta1: 0.9
  beta2: 0.99
  epsilon: 1.0e-8
  weight_decay: 0.1 # On matrices only.
  clip: 1.0 # The gradient's largest norm. 0 turns clipping off.

eval:
  every: 250 # 0: only after the last step, when all of the held-out text is used.
  batches: 20 # Before that, as many examples as so many steps have.
  patience: 0 # Stop after so many evaluations that are not the best. 0 is never.

checkpoint:
  every: 250 # 0: only after the last step.
  keep: 2 # The newest so many, and the best. 0 keeps all.
  best: false # Also save after each evaluation that is the best so far.
  resume_from: null # An earlier checkpoint's step, to go back to. For one start only.

tracking: # What is null comes from Comet's variables, or has its default.
  key: null # With a key, the same command continues from the last checkpoint.
  mode: null # get_or_create, create or get.
  online: null
  project: null
  workspace: null
  name: null
  tags: []
