# The word network. utils/train_words.py made the shipped one with these settings.
shape:
  bands: 64                    # mel bands from 60 to 7,600 Hz, every 10 ms
  range_db: 60                 # dynamic range kept below a clip's peak
  channels: [16, 32, 48, 160]  # of three convolutions over time and frequency, then of those over time
  depth: 3                     # residual convolutions over time
  phones: 47                   # in the generator's inventory, with silence
  parts: 5                     # successive parts of the word in the embedding
  frames: 160                  # of the window that the encoder hears
training:
  steps: 5000
  batch: 64                    # words, each spoken by two voices
  rate: 0.003                  # AdamW: the first convolution, the norms and the linear layers
  muon_rate: 0.02              # Muon: the other convolutions
  weight_decay: 0.03
  temperature: 0.1
  phone_loss: 3                # the weight of naming phones, beside picking out the other take
  syllables: {1: 10, 2: 7, 3: 2, 4: 1}  # the share of batches with words of each length
  near_misses: 0.4             # chance that a word differs from the one before it in one place only
  accent: 0.12                 # chance that a phone is replaced by a similar one
  rooms: 0.6                   # chance of reverberation
  noise_db: [-65, -10]         # added noise, relative to the loudest frame
  response_db: 5               # deviation of the microphone's response
  narrow: 0.5                  # chance of telephone bandwidth
  trimmed: 0.5                 # chance that a take is cut closely
  finishing_batches: 44        # on which the whitening and the word-likeness probe are fitted
