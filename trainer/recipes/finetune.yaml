# Fine-tunes a pretrained model, whole or with LoRA. Any setting can be overridden:
#
#   waypost train trainer/recipes/finetune.yaml model.path=distilgpt2 data.path=book.txt
#   waypost train trainer/recipes/finetune.yaml model.path=llama data.path=pairs.jsonl \
#       lora.rank=8 optimizer.learning_rate=2e-4

# The recipe that these settings are for.
recipe: finetune

model:
  # A Hugging Face folder with `config.json`, safetensors and `tokenizer.json`. It is required.
  path: null
  # The most tokens in an example or a packed row. If it is set, longer examples are cut. Otherwise
  # it is the longest example's length. For plain text it is 512, and for packed rows at least that,
  # unless the model's limit is lower.
  context: null
  # The probability of dropout. Without it, `config.json` decides.
  dropout: null
  # Whether the backward pass computes each layer again, which saves memory and gives the same
  # results. Without it, that is done if the run would not fit its GPU otherwise, or on a CPU
  # if a batch's activations would pass 2 GiB.
  activation_checkpointing: null

data:
  # A file, a folder or a pattern, with plain text, with JSON of prompts and completions, or with
  # the tokens that `waypost prepare` writes. It is required.
  path: null
  # The share that is kept for evaluation: a text's end, or examples from the whole file. Without
  # it, that is a tenth, up to a million tokens or 5,000 examples.
  held_out: null
  # The data to evaluate on, in place of a held-out share.
  eval_path: null
  # `text` or `jsonl`. With `auto`, the trainer works out which the file is.
  format: auto
  # The field that has the prompt. Set it to `""` for lines that have only a text to learn.
  prompt_field: prompt
  # The field that has the text to learn.
  completion_field: completion
  # More fields to add to the prompt, after `input` and `context`.
  input_fields: []
  # Fields with text that the model is not to see.
  ignored_fields: []
  # Whether to pack several short examples into each row of a batch, with no attention across them.
  # `batch_size` then counts rows.
  pack: false
  # The version of the rules that make examples. A run keeps its checkpoint's, and a new run has 2.
  version: null
  # The folder for the tokens of large files. Without it, that is `~/.cache/waypost/tokens`.
  cache: null

lora:
  # The adapters' rank. 0 trains the whole model. LoRA needs a higher learning rate, such as 2e-4.
  rank: 0
  # The adapters' output is scaled by alpha / rank. Without it, alpha is twice the rank.
  alpha: null
  # The probability of dropout on the adapters' input.
  dropout: 0.0
  # The layers to adapt, such as `[q_proj, v_proj]`. If it is empty, all linear layers but the
  # output are.
  targets: []

# The passes over the data.
epochs: 1
# The number of steps to train for. If it is given, `epochs` is ignored.
steps: null
# The examples that each rank gives the model at once.
batch_size: 4
# The batches that each rank adds up for one step.
accumulation: 1
# Whether to leave out an epoch's last step if the examples do not fill it.
drop_last: false
# Whether to shuffle the examples anew for each epoch.
shuffle: true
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

optimizer:
  # AdamW's learning rate at the end of the warm-up.
  learning_rate: 5.0e-5
  # The steps over which the rate rises linearly.
  warmup_steps: 0
  # How the rate falls after the warm-up: `cosine`, `linear` or `constant`.
  decay: linear
  # The rate that the decay falls towards.
  final_learning_rate: 0.0
  # The decay of AdamW's average of the gradient.
  beta1: 0.9
  # The decay of AdamW's average of the squared gradient.
  beta2: 0.999
  # The term that AdamW adds to its denominator.
  epsilon: 1.0e-8
  # The weight decay, which applies to matrices only.
  weight_decay: 0.0
  # The gradient's largest norm. 0 turns clipping off.
  clip: 1.0
  # With `true`, each rank keeps only its share of the gradients and of the optimizer's state.
  shard: false

eval:
  # The steps between evaluations. With 0, only the last step is evaluated.
  every: 100
  # The size of an evaluation, in steps' worth of examples. The last uses all held-out data.
  batches: 20
  # Training stops after this many evaluations in a row that are not the best. 0 is never.
  patience: 0
  # A prompt for the model after each evaluation. Up to 100 tokens that it writes are logged.
  prompt: null

checkpoint:
  # The steps between checkpoints. With 0, only the last step is saved.
  every: 100
  # How many of the newest checkpoints to keep, besides the best. 0 keeps all.
  keep: 2
  # Whether to save also after each evaluation that is the best so far.
  best: true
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
