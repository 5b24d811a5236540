# Five-second clips have many near-identical frames, so the DNN's epochs take every second one.
dnn:
  pretrain: {stride: 2}
  finetune: {stride: 2}
# The published ESC-10 schedule, whose 600 epochs are doubled for between-class learning.
envnet2:
  finetune: {epochs: 1200, rate: 0.01, warmup_epochs: 0, drops: [0.5, 0.75]}
