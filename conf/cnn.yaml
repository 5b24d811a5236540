# The cnn. `shape` and `pretrain` made the shipped encoder; changing them needs --encoder retrain.
cnn:
  shape:
    bands: 96                         # mel bands at 16 kHz, every 10 ms
    frame_length: 32                  # ms
    range_db: 70                      # dynamic range kept below a clip's peak
    channels: [16, 32, 96, 160, 384]  # of the five stages
    depths: [0, 1, 2, 2, 2]           # residual convolutions in each
  pretrain:
    steps: 16000
    batch: 64                 # patches (random settings of a voice), each rendered in two takes
    rate: 0.003               # AdamW: the first stage, the norms and the projections
    muon_rate: 0.02           # Muon: the other convolutions
    weight_decay: 0.03
    temperature: 0.1
    losses: {3: 0.5, 5: 1}    # the stages that have a loss, and its weight
    voices: {call: 4, gasp: 2, whistle: 2, note: 1, impact: 4, air: 3, crackle: 2, water: 1, debris: 1, motor: 3, creak: 1}
    spread: 0.11              # how far a take moves each parameter of its patch, as a share of its range
    pool: 8064                # patches in memory, at 98 kB each
    chunk: 16                 # patches rendered together
    fresh: 8                  # new patches for each step
    layered: 0.6              # share of patches with a second voice
    backgrounds: 0.5          # share of takes with another sound behind them,
    background_db: -15        # at most this loud
    disturbance:              # augmentation of each take
      frames: 128             # of a crop
      pace: 0.1               # deviation of the log of the speed
      pitch: 0.016            # deviation of the shift, as a share of the bands
      noise_db: -20           # the loudest added noise
      rumble: 0.5             # chance of low-frequency gusts
      response_db: 10         # deviation of the microphone's response
      low_pass: 0.15          # chance that the top is cut off
  finetune:                   # when --freeze is less than all
    steps: 100
    batch: 32
    rate: 0.0003              # AdamW, for pre-trained stages
    scratch_rate: 0.003       # for untrained ones, and the temporary output layer
    disturbance: {frames: 128, pace: 0.1, pitch: 0.016, noise_db: -30, rumble: 0.3, response_db: 5, low_pass: 0.1}
