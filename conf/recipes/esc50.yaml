# Five-second clips have many near-identical frames, so the DNN's epochs take every second one.
# EnvNet-v2's ESC-50 schedule is the default in envnet2.yaml.
dnn:
  pretrain: {stride: 2}
  finetune: {stride: 2}
