# A character-level GPT with the settings of nanoGPT's CPU recipe. Any of them can be overridden:
#
#   waypost train trainer/recipes/char_lm.yaml data.path=book.txt model.layers=6

data:
  path: null # A text file. Its last tenth is held out.

steps: 2000
batch_size: 12
seed: 1337
precision: fp32 # Or bf16, as autocast.
log_every: 10

model:
  layers: 4
  heads: 4
  width: 128
  context: 64
  dropout: 0.0

optimizer: # AdamW, with a linear warm-up and then a cosine decay.
  learning_rate: 1.0e-3
  final_learning_rate: 1.0e-4
  warmup_steps: 100
  beta1: 0.9
  beta2: 0.99
  weight_decay: 0.1 # On matrices only.
  clip: 1.0 # The gradient's largest norm. 0 turns clipping off.

eval:
  every: 250 # 0: only after the last step, when all of the held-out text is used.
  batches: 20

checkpoint:
  every: 250 # 0: only after the last step.
  keep: 2 # The newest so many, and the best. 0 keeps all.

tracking: # What is null comes from Comet's variables, or has its default.
  key: null # With a key, the same command continues from the last checkpoint.
  mode: null # get_or_create, create or get.
  online: null
  project: null
  workspace: null
  name: null
  tags: []
