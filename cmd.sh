# shellcheck shell=bash
# How jobs are launched, unless --cmd says otherwise. "local" runs them on this machine, and
# "slurm" sends them to Slurm with the requests in conf/slurm.yaml.
# Kaldi's launchers work too, for example "run.pl", "queue.pl --mem 4G" or "slurm.pl --gpu 1".
export train_cmd=${train_cmd:-local}
