# What --cmd slurm asks for. To change any of it, put just those keys in a file and pass it with --config.
slurm:
  workers: 16    # tasks in a job array, unless --nj is given; each takes jobs until none is left
  sbatch: {}     # more options for every array, such as {partition: long, account: lab}

  # For each task. With --nproc N, pre-training asks for N times the cpus, memory and gpus.
  # `gpus: null` asks for one GPU with --device cuda, and otherwise for none.
  features: {cpus: 1, memory_gb: 2, gpus: 0, hours: 4, sbatch: {}}      # stage 1
  training: {cpus: 2, memory_gb: 8, gpus: null, hours: 24, sbatch: {}}  # RBMs and networks
  scoring: {cpus: 1, memory_gb: 4, gpus: 0, hours: 4, sbatch: {}}       # embeddings, closed-form heads, forests, decoding
