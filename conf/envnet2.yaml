# --model envnet2 and se-envnet2 at full size, with the published schedules. This needs a GPU: see envnet2-cpu.yaml.
envnet2:
  sources: [none, pcolor50]  # the default of --pretrain
  size: full                 # names this configuration in folders and results
  sample_rate: 44100
  se_reduction: 16
  pooling: mean              # of the ten test crops' posteriors: mean, log or vote

  shape:
    window: 66650            # samples
    filters: 32              # conv 1
    filter_length: 64
    bands: 64                # conv 2, whose channels become the height of an image
    hop_pool: 64
    patch: 8                 # kernel of conv 3 and 4
    band_pool: 5
    channels: [32, 64, 128, 256]  # conv 3-4, 5-6, 7-8, 9-10
    dense: 4096
    dropout: 0.5

  # The ESC-50 schedule, whose 1,000 epochs are doubled for between-class learning.
  # conf/recipes/ has the fine-tuning schedules of the other corpora.
  pretrain: &esc50
    epochs: 2000
    rate: 0.1
    warmup_epochs: 10        # at a tenth of the rate
    drops: [0.3, 0.6, 0.9]   # shares of the epochs after which the rate falls tenfold
    batch: 64
    momentum: 0.9
    weight_decay: 0.0005
    stretch: 1.25            # strong augmentation; 1 and 0 turn it off
    gain_db: 6
  finetune: *esc50
