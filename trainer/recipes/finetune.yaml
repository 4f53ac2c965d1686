# Fine-tunes a GPT-2 or Llama model, whole or with LoRA. Any setting can be overridden:
#
#   waypost train trainer/recipes/finetune.yaml model.path=distilgpt2 data.path=book.txt
#   waypost train trainer/recipes/finetune.yaml model.path=llama data.path=pairs.jsonl \
#       lora.rank=8 optimizer.learning_rate=2e-4

recipe: finetune

model:
  path: null # A Hugging Face folder, with config.json, safetensors and tokenizer.json.
  context: null # The most tokens in an example. By default the longest example's, and for plain
  # text 512, or the model's limit if lower. If it is set, longer examples are cut.
  dropout: null # By default, as config.json says.

data:
  path: null # Plain text, or JSON Lines or a JSON array of prompts and their completions.
  held_out: null # The share that is kept for evaluation: a text's end, or examples from the whole
  # file. By default a tenth, up to a million tokens or 5,000 examples.
  eval_path: null # A file to evaluate on instead.
  format: auto # Or text, or jsonl.
  prompt_field: prompt # Or "", for lines that have only a text to learn.
  completion_field: completion
  input_fields: [] # Fields that follow the prompt, besides input and context.
  ignored_fields: [] # Fields with text that the model is not to see.
  version: null # The rules that make examples of the file. By default the checkpoint's, else 2.
  cache: null # For a large file's tokens. By default, ~/.cache/waypost/tokens.

lora:
  rank: 0 # 0 trains the whole model. LoRA wants a higher learning rate, such as 2e-4.
  alpha: null # By default, twice the rank.
  dropout: 0.0
  targets: [] # Such as [q_proj, v_proj]. By default, all linear layers but the output.

epochs: 1
steps: null # If it is given, epochs does not count.
batch_size: 4 # On each rank.
accumulation: 1 # The batches that are added up for one step.
drop_last: false # Leave out an epoch's last step if it is not full.
shuffle: true
seed: 1337
precision: fp32 # Or bf16, as autocast.
device: auto # Or cpu, cuda, cuda:1 and so on.
data_parallel: true # With false, each task of a launcher trains by itself.
optimize: true # With false, LibTorch's own layers and optimizer, for comparison.
log_every: 10

optimizer: # AdamW.
  learning_rate: 5.0e-5
  warmup_steps: 0
  decay: linear # Or cosine, or constant.
  final_learning_rate: 0.0
  beta1: 0.9
  beta2: 0.999
  epsilon: 1.0e-8
  weight_decay: 0.0 # On matrices only.
  clip: 1.0 # The gradient's largest norm. 0 turns clipping off.

eval:
  every: 100 # 0: only after the last step, when all of the held-out data is used.
  batches: 20 # Before that, as many examples as so many steps have.
  patience: 0 # Stop after so many evaluations that are not the best. 0 is never.

checkpoint:
  every: 100 # 0: only after the last step.
  keep: 2 # The newest so many, and the best. 0 keeps all.
  best: true # Also save after each evaluation that is the best so far.
  resume_from: null # An earlier checkpoint's step, to go back to. For one start only.

tracking: # What is null comes from Comet's variables, or has its default.
  key: null # With a key, the same command continues from the last checkpoint.
  mode: null # get_or_create, create or get.
  online: null
  project: null
  workspace: null
  name: null
  tags: []
