"""What all networks need from torch: stored tensors, checkpoints, precision, fast kernels and distributed training."""
