# The schedule of conf/dnn.yaml on fewer frames, so that a 6x1024 network trains in hours on a CPU.
# Frames are 5 ms apart, so neighbours are nearly the same. Each epoch draws a new random subset.
dnn:
  pretrain: {stride: 5, min_steps: 2500}  # five epochs draw at least as many frames as the source has
  finetune: {stride: 2}
