recipe: finetune
model:
  path: SmolLM2-135M-Instruct
data:
  path: tokens.jsonl
  pack: true
lora:
  rank: 8
optimizer:
  learning_rate: 1e-3
batch_size: 2
log_every: 1
checkpoint:
  every: 5
