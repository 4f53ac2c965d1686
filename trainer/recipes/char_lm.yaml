# A character-level GPT with the settings of nanoGPT's CPU recipe. Any of them can be overridden:
#
#   waypost train trainer/recipes/char_lm.yaml data.path=book.txt model.layers=6

# The recipe that these settings are for.
recipe: char_lm

data:
  # The file, folder or pattern with the text, which is required. Its last tenth is held out.
  path: null
  # The folder for the tokens of large files. Without it, that is `~/.cache/waypost/tokens`.
  cache: null

# The number of steps to train for.
steps: 2000
# The examples that each rank gives the model at once.
batch_size: 12
# The batches that each rank adds up for one step.
accumulation: 1
# The seed of all that is random, such as dropout and the order of the data.
seed: 1337
# With `bf16`, matrices are multiplied in bf16, in training and in evaluation.
precision: fp32
# With `true`, a GPU rounds the inputs of fp32 matrix products to TF32, which is much faster.
tf32: false
# `cpu`, `cuda`, `cuda:1` and so on. `auto` takes a GPU if LibTorch can use one.
device: auto
# With `false`, each task of a launcher trains by itself, as in a sweep.
data_parallel: true
# The job fails once a rank has kept the others waiting for this many seconds. 0 is never.
rank_timeout: 1800
# With `false`, the trainer uses LibTorch's own layers and optimizer, for comparison.
optimize: true
# The steps between logged training metrics. The last step is always logged.
log_every: 10
# The steps between histograms and norms of the weights and gradients. Without it, there are none.
watch_every: null

model:
  # The number of transformer blocks.
  layers: 4
  # The attention heads in each block.
  heads: 4
  # The size of the embeddings, which must be a multiple of `model.heads`.
  width: 128
  # The characters in each example.
  context: 64
  # The probability of dropout.
  dropout: 0.0
  # Whether the backward pass computes each layer again, which saves memory and gives the same
  # results. Without it, that is done if a batch's activations would pass 2 GiB.
  activation_checkpointing: null

optimizer:
  # AdamW's learning rate at the end of the warm-up.
  learning_rate: 1.0e-3
  # The steps over which the rate rises linearly.
  warmup_steps: 100
  # How the rate falls after the warm-up: `cosine`, `linear` or `constant`.
  decay: cosine
  # The rate that the decay falls towards.
  final_learning_rate: 1.0e-4
  # The decay of AdamW's average of the gradient.
  beta1: 0.9
  # The decay of AdamW's average of the squared gradient.
  beta2: 0.99
  # The term that AdamW adds to its denominator.
  epsilon: 1.0e-8
  # The weight decay, which applies to matrices only.
  weight_decay: 0.1
  # The gradient's largest norm. 0 turns clipping off.
  clip: 1.0
  # With `true`, each rank keeps only its share of the gradients and of the optimizer's state.
  shard: false

eval:
  # The steps between evaluations. With 0, only the last step is evaluated.
  every: 250
  # The size of an evaluation, in steps' worth of examples. The last uses all held-out data.
  batches: 20
  # Training stops after this many evaluations in a row that are not the best. 0 is never.
  patience: 0
  # A prompt for the model after each evaluation. Up to 100 tokens that it writes are logged.
  prompt: null

checkpoint:
  # The steps between checkpoints. With 0, only the last step is saved.
  every: 250
  # How many of the newest checkpoints to keep, besides the best. 0 keeps all.
  keep: 2
  # Whether to save also after each evaluation that is the best so far.
  best: false
  # An earlier checkpoint's step, to go back to. Give it for one start only.
  resume_from: null

tracking: # What is null comes from Comet's settings.
  # The experiment's key. With a key, the same command resumes from the last checkpoint.
  key: null
  # With `create` the key must be new, and with `get` it must exist. `get_or_create` allows both.
  mode: null
  # Whether to upload while training, which needs an API key.
  online: null
  # The project of a new experiment.
  project: null
  # The name under which the result is registered as a model. A training that takes an artifact
  # registers it in any case, by default as `model-` and the start of its key.
  artifact: null
  # The workspace on Comet.
  workspace: null
  # The experiment's name.
  name: null
  # Tags to add to the experiment.
  tags: []
