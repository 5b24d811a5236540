# shellcheck shell=bash
# How jobs are launched, unless --cmd says otherwise. "local" runs them on this machine.
# Kaldi's launchers work too, for example "run.pl", "queue.pl --mem 4G" or "slurm.pl --config conf/slurm.conf".
export train_cmd=${train_cmd:-local}
