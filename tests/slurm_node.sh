#!/usr/bin/env bash
# Run a private one-node Slurm on loopback, from Debian's munge, slurmctld and slurmd, until the input ends.
# Usage: slurm_node.sh FOLDER PORT PORT     Clients need SLURM_CONF=FOLDER/slurm.conf.
set -euo pipefail
folder=$1 node=$(hostname -s) user=$(id -un)
export PATH=$PATH:/usr/sbin SLURM_CONF=$folder/slurm.conf
mkdir -p "$folder/state" "$folder/spool"
head -c 128 /dev/urandom >"$folder/key"
chmod 600 "$folder/key"

# The node claims more than the machine may have, and dummy GPUs, as only requests are tested.
cat >"$SLURM_CONF" <<CONF
ClusterName=fewsound
SlurmctldHost=$node(127.0.0.1)
SlurmctldPort=$2
SlurmdPort=$3
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
SlurmUser=$user
SlurmdUser=$user
AuthInfo=socket=$folder/munge
StateSaveLocation=$folder/state
SlurmdSpoolDir=$folder/spool
SlurmctldPidFile=$folder/slurmctld.pid
SlurmdPidFile=$folder/slurmd.pid
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
MailProg=/bin/true
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU_Memory
SchedulerParameters=batch_sched_delay=0,sched_interval=1
SlurmdParameters=config_overrides
ReturnToService=2
DefMemPerCPU=1024
GresTypes=gpu
NodeName=$node NodeAddr=127.0.0.1 CPUs=4 RealMemory=32000 Gres=gpu:2
PartitionName=main Nodes=ALL Default=YES State=UP
CONF
printf 'Name=gpu File=%s\n' /dev/zero /dev/full >"$folder/gres.conf"

trap 'scancel --user "$user" || true; jobs -p | xargs kill; wait' EXIT
munged --foreground --force --key-file "$folder/key" --socket "$folder/munge" \
  --pid-file "$folder/munge.pid" --seed-file "$folder/seed" &
for _ in {1..100}; do [[ -S $folder/munge ]] || sleep 0.1; done
slurmctld -D &
slurmd -D -N "$node" &
for _ in {1..150}; do
  if [[ $(sinfo --noheader --format=%t) == idle ]]; then
    echo ready
    read -r || exit 0
  fi
  sleep 0.2
done
exit 1
