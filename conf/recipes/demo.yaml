# Small enough to finish in a minute.
models: [cnn, dnn]
synthesis:
  clips_per_class: 2
  seconds: 2
dnn:
  sources: [none, self, pcolor50]
  layers: 3
  units: 256
