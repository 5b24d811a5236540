#!/usr/bin/env bash
# The stages of every recipe. The scripts in egs/ name their corpus and call this one.
# shellcheck disable=SC2034  # the options are read by name
set -euo pipefail
root=$(CDPATH='' cd -- "$(dirname -- "${BASH_SOURCE[0]}")" && pwd)
# shellcheck source=cmd.sh
. "$root/cmd.sh"

# Defaults. The empty ones come from conf/.
recipe='' stage=0 stop_stage=5 work='' corpus='' data='' speech='' config='' noise='' snr=''
pretrain='' model='' encoder='' unlabelled='' layers='' units='' freeze='' shots=all repeats=1 folds='' seed=0
skip_bad=false allow_leaks=false keep_models=false nj='' nproc=1 cmd=$train_cmd device=auto dry_run=false
options=(recipe stage stop_stage work corpus data speech config pretrain model encoder unlabelled layers units
  freeze shots repeats folds seed noise snr skip_bad allow_leaks keep_models nj nproc cmd device dry_run)
repeatable=(encoder)

usage='Usage: ./run.sh [options]          runs the demo on generated sounds, or on your own clips with --data
       egs/CORPUS/run.sh [options]  runs on rwcp, esc10, esc50 or urbansound8k
Stages: 0 data, 1 features, 2 pre-training, 3 fine-tuning, 4 scoring, 5 report.
Give lists in quotes; every combination of their values is run. Defaults are in parentheses. See docs/recipes.md.

  --stage N, --stop-stage N   first and last stage to run (0, 5)
  --work DIR                  folder in which to write data/ and exp/ (the folder of the recipe)
  --corpus DIR                folder of the corpus to train and test on; downloaded if not given
  --data PATH                 your own clips: class folders, a CSV file or a Kaldi data directory
  --pretrain "A B"            pre-training sources to compare: procedural none self rm wsj librispeech color5
                              pcolor50 expcolor50 expcolor100, or a folder of unlabelled audio (procedural)
  --speech DIR                folder of RM, WSJ or LibriSpeech; or set RM_ROOT, WSJ_ROOT or LIBRISPEECH_ROOT
  --model "M N"               models to compare: cnn dnn envnet2 se-envnet2 (cnn for procedural, otherwise dnn)
  --encoder "A B, C"          encoders of the cnn: procedural, retrain, a folder, a Hugging Face name or
                              module:function. Spaces join encoders; commas separate models (procedural)
  --unlabelled "none DIR"     unlabelled sound for the cnn: none; a folder, whose test clips are left out; train,
                              the training clips that were not drawn; or test, the test clips (none)
  --layers "1 6"              number of hidden layers of the dnn
  --units "256 2048"          units in each hidden layer of the dnn
  --freeze "0 2 all"          number of lowest hidden layers that fine-tuning leaves unchanged (cnn: all; others: 0)
  --shots "1 8 all"           training clips per class (all)
  --repeats N                 number of random draws of training clips in each fold (1)
  --folds "1 2"               folds to test on (all)
  --seed N                    random seed of the splits, draws and training (0)
  --noise DIR                 also test with added noise, taken from this folder
  --snr "20 10 0"             signal-to-noise ratios in dB, for --noise (20 10 0)
  --config FILE               YAML file that overrides settings in conf/, such as conf/envnet2-cpu.yaml
  --skip-bad                  list and skip unreadable clips instead of stopping
  --allow-leaks               accept your folds even if they share a recording or group
  --keep-models               keep the weights of every run; by default most large ones are deleted
  --nj N                      number of parallel jobs (one per core, up to 4 in training; 1 on a GPU)
  --nproc N                   number of processes or GPUs for each pre-training of an EnvNet or encoder (1)
  --cmd CMD                   job launcher: local, slurm, or a Kaldi launcher such as run.pl (set in cmd.sh)
  --device D                  auto, cpu, cuda or cuda:N (auto)
  --dry-run                   list the jobs without running them'

# shellcheck source=utils/parse_options.sh
. "$root/utils/parse_options.sh"
parse_options "$@"
if [[ -z $recipe ]]; then
  if [[ -n $data ]]; then recipe=own; else recipe=demo; fi
fi
work=${work:-$root/egs/$recipe}
if [[ $work == \~/* ]]; then work=$HOME/${work:2}; fi

# shellcheck source=path.sh
. "$root/path.sh"
python=${FEWSOUND_VENV:-$root/.venv}/bin/python
export OPENBLAS_NUM_THREADS=1 # the workers divide the cores among themselves
arguments=()
for name in "${options[@]}"; do arguments+=("--${name//_/-}=${!name}"); done

step() { "$python" "$root/steps/$1.py" "${arguments[@]}"; }

run_stage() {
  if ((10#$stage <= $1 && $1 <= 10#$stop_stage)); then
    echo "== Stage $1: $2"
    step "$3"
  fi
}

[[ $stage$stop_stage =~ ^[0-9]+$ ]] || refuse_option "--stage and --stop-stage take a number from 0 to 5"
[[ $dry_run =~ ^(true|false)$ ]] || refuse_option "--dry-run takes true or false"
step preflight
if [[ $dry_run == true ]]; then exit 0; fi

# Lock the work directory until this script ends. FEWSOUND_RUN tells the steps so, and makes them end with it.
mkdir -p -- "$work/exp"
exec 9>>"$work/exp/.lock"
"$python" -P -m fewsound.engine.run_lock "$work/exp" <&9
export FEWSOUND_RUN=$$

run_stage 0 "data and splits" prepare_data
run_stage 1 "features" make_features
run_stage 2 "pre-training" pretrain
run_stage 3 "fine-tuning" finetune
run_stage 4 "scoring" score
run_stage 5 "report" report
