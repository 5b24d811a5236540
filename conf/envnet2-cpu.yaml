# A narrow EnvNet-v2 at 16 kHz, with short schedules, for machines without a GPU. Chosen on ESC-50 clips outside ESC-10.
envnet2:
  size: cpu
  sample_rate: 16000
  se_reduction: 4
  shape:
    window: 24002
    filters: 16
    filter_length: 32
    bands: 32
    hop_pool: 32
    patch: 5
    band_pool: 4
    channels: [16, 32, 64, 128]
    dense: 512
    dropout: 0.1
  pretrain:
    epochs: 250
    rate: 0.02
    batch: 32
    warmup_epochs: 2
    drops: [0.6, 0.8, 0.9]
  finetune:
    epochs: 300
    rate: 0.01
    batch: 16
    warmup_epochs: 15
    drops: [0.5, 0.75]
