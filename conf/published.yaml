# Published values, by recipe, which reports print beside the measured ones. Nothing here was measured by fewsound.

# CER %, from H. Lim, M. J. Kim and H. Kim, "Cross-acoustic transfer learning for sound event classification".
rwcp:
  table2:  # layers, then units
    1: {256: 6.75, 512: 5.35, 1024: 4.95, 2048: 3.81}
    2: {256: 6.75, 512: 4.75, 1024: 4.88, 2048: 4.75}
    3: {256: 6.55, 512: 5.15, 1024: 4.01, 2048: 5.28}
    4: {256: 7.62, 512: 5.41, 1024: 5.28, 2048: 5.08}
    5: {256: 6.48, 512: 6.02, 1024: 5.55, 2048: 4.88}
    6: {256: 8.16, 512: 6.28, 1024: 5.88, 2048: 5.68}
  table3:  # layers, source, then units; the best frozen depth of each
    6:
      self: {256: 8.16, 512: 6.28, 1024: 5.88, 2048: 5.68}
      rm: {256: 8.82, 512: 5.05, 1024: 3.94, 2048: 3.88}
      wsj: {256: 8.89, 512: 4.68, 1024: 3.28, 2048: 2.81}

# Accuracy % by model, source and clips per class, from N. Inoue and K. Goto, "Closed-form pre-training for
# small-sample environmental sound recognition": Table I, and Table II for all clips.
esc10:
  table1:
    envnet2:
      none: {1: 37.90, 2: 54.90, 4: 67.75, 8: 75.70}
      color5: {1: 43.80, 2: 56.25, 4: 65.70, 8: 75.70}
      pcolor50: {1: 48.75, 2: 62.40, 4: 72.25, 8: 81.40}
      expcolor50: {1: 50.55, 2: 67.05, 4: 76.65, 8: 84.95}
    se-envnet2:
      none: {1: 42.55, 2: 56.30, 4: 68.70, 8: 76.20}
      color5: {1: 38.75, 2: 51.25, 4: 60.65, 8: 71.35}
      pcolor50: {1: 51.60, 2: 62.75, 4: 71.80, 8: 80.45}
      expcolor50: {1: 51.25, 2: 61.75, 4: 72.75, 8: 80.85}
esc50:
  table1:
    envnet2:
      none: {1: 2.52, 2: 17.24, 4: 23.44, 8: 63.58, all: 84.90}
      color5: {1: 4.80, 2: 21.30, 4: 23.30, 8: 64.69}
      pcolor50: {1: 25.10, 2: 37.98, 4: 38.14, 8: 66.80}
      expcolor50: {1: 27.66, 2: 39.49, 4: 39.39, 8: 67.16, all: 84.90}
    se-envnet2:
      none: {1: 20.40, 2: 38.87, 4: 52.66, 8: 69.43, all: 86.05}
      color5: {1: 20.20, 2: 37.73, 4: 52.02, 8: 70.50}
      pcolor50: {1: 27.97, 2: 41.03, 4: 56.08, 8: 69.47}
      expcolor50: {1: 27.49, 2: 41.33, 4: 56.39, 8: 69.95, all: 86.35}
urbansound8k:
  table1:
    envnet2:
      none: {1: 10.86, 2: 18.38, 4: 28.81, 8: 34.85}
      color5: {1: 17.52, 2: 27.58, 4: 34.68, 8: 40.09}
      pcolor50: {1: 23.53, 2: 33.75, 4: 39.25, 8: 49.14}
      expcolor50: {1: 26.50, 2: 33.62, 4: 40.04, 8: 48.88}
    se-envnet2:
      none: {1: 11.43, 2: 15.68, 4: 20.64, 8: 27.74}
      color5: {1: 16.56, 2: 18.43, 4: 28.67, 8: 30.96}
      pcolor50: {1: 26.74, 2: 35.23, 4: 41.30, 8: 50.74}
      expcolor50: {1: 26.04, 2: 35.49, 4: 41.43, 8: 50.84}
