# Settings that all models share. To change any, put just those keys in a file and pass it with --config.

# What runs when neither --model nor --pretrain is given, each with its own default sources.
models: [cnn]

# Weights larger than this are dropped after scoring, except for the first fold's first repeat.
keep_megabytes: 16

corpora:
  rwcp_classes: rwcp_classes.txt  # a path is relative to the file that sets it
  wsj_set: si284                  # or si84
  librispeech_part: null          # such as train-clean-100; null takes the train parts found, or fetches train-clean-5

synthesis:            # color5, pcolor50, expcolor50 and expcolor100
  clips_per_class: 32
  seconds: 5
  violet: comb        # equation 4 as printed; "difference" gives a smooth +6 dB per octave

demo:
  clips_per_class: 30
  seconds: 0.5
