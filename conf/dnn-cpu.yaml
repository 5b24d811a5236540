# The schedule of conf/dnn.yaml on fewer frames, so that a 6x1024 network trains in half an hour on one core.
# Frames are 5 ms apart, and each input spans 13 of them. Each epoch draws a new random subset from all recordings.
# The networks are then undertrained: see egs/rwcp/RESULTS.md.
dnn:
  pretrain: {stride: 30, min_steps: 1000}  # the same number of updates for any source of up to 5.3 hours
  finetune: {stride: 5}
