cnn:
  shape:
    bands: 96
    frame_length: 32
    range_db: 70
    channels: [16, 32, 96, 160, 384]
    depths: [0, 1, 2, 2, 2]
  pretrain:
    steps: 16000
    batch: 64
    rate: 0.003
    muon_rate: 0.02
    weight_decay: 0.03
    temperature: 0.1
    losses: {3: 0.5, 5: 1}
    voices: {call: 4, gasp: 2, whistle: 2, note: 1, impact: 4, air: 3, crackle: 2, water: 1, debris: 1, motor: 3, creak: 1}
    spread: 0.11
    pool: 8064
    chunk: 16
    fresh: 8
    layered: 0.6
    backgrounds: 0.5
    background_db: -15
    disturbance:
      frames: 128
      pace: 0.1
      pitch: 0.016
      noise_db: -20
      rumble: 0.5
      response_db: 10
      low_pass: 0.15
