# --model dnn: the system of Lim, Kim and Kim, with the hyper-parameters of Kaldi+PDNN.
dnn:
  sources: [none, self]  # the default of --pretrain
  layers: 3              # the defaults of --layers and --units
  units: 512
  fbank: fbank.conf
  context: 6             # frames spliced on each side
  valid_share: 0.1       # of each class's training clips, rounded down; newbob validates on them
  pooling: mean          # of frame posteriors over a clip: mean, log or vote

  pretrain:              # each RBM
    epochs: 5
    batch: 128
    gaussian_rate: 0.005
    rate: 0.08
    momentum: 0.5
    final_momentum: 0.9
    final_momentum_from: 6  # epoch
    weight_decay: 0.0002
    stride: 1               # each epoch draws a random 1/stride of the frames,
    min_steps: 100          # but never makes fewer updates than this
    buffer_frames: 400000   # held in memory and shuffled together

  finetune:
    batch: 256
    rate: 0.08
    momentum: 0.5
    hold_epochs: 8       # newbob: after these, an epoch that gains less than min_gain starts the halving
    min_gain: 0.2        # points of validation frame error
    blind_halvings: 4    # taken instead when there are too few clips to validate on
    max_epochs: 50
    stride: 1
    min_steps: 100
    buffer_frames: 400000
