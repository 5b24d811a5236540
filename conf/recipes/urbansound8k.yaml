# The corpus has over six million frames, so the DNN's epochs take every eighth one.
dnn:
  pretrain: {stride: 8}
  finetune: {stride: 8}
# The published UrbanSound8K schedule, whose 600 epochs are doubled for between-class learning.
envnet2:
  finetune: {epochs: 1200}
