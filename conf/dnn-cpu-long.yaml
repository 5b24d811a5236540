# The full fine-tuning of conf/dnn.yaml, after RBM epochs on a fifth of the frames.
# A 6x1024 network then takes about 50 minutes on one core with 5.3 hours of speech: see egs/rwcp/RESULTS.md.
dnn:
  pretrain: {stride: 5, min_steps: 2500}
