#!/usr/bin/env bash
# Records a job of two nodes under a real Slurm, against the tests' fake driver, and analyzes it as one.
# Usage, as root: tools/check-slurm.sh BINARY OUT_DIR
# It needs Debian's slurmctld, slurmd, slurm-client, munge and iproute2. The cluster lives in namespaces of its
# own, with only a loopback network, and ends with this script. Each node has its own name and its own clock.
set -euo pipefail
if [ $$ -ne 1 ]; then
    exec unshare --net --uts --pid --fork --mount-proc --kill-child "$0" "$@"
fi
binary=$(realpath "$1")
out=$(realpath -m "$2")
repository=$(realpath "$(dirname "$0")/..")
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
chmod 755 "$work"
mkdir -p "$out/job" "$work"/{state,site-packages,driver}
ip link set lo up
# Without a second address, getaddrinfo takes the machine to have no IPv4.
ip address add 127.0.0.2/8 dev lo
hostname head

export SLURM_CONF=$work/slurm.conf
cat >"$SLURM_CONF" <<END
ClusterName=check
SlurmctldHost=head(127.0.0.1)
SlurmUser=root
AuthInfo=socket=$work/munge.socket
StateSaveLocation=$work/state
SlurmdSpoolDir=$work/spool-%n
SlurmctldPidFile=$work/slurmctld.pid
SlurmdPidFile=$work/slurmd-%n.pid
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
SlurmdParameters=config_overrides
NodeName=node[1-2] NodeAddr=127.0.0.1,127.0.0.1 Port=[17001-17002] CPUs=2
PartitionName=all Nodes=ALL Default=YES State=UP
END
mungekey --create --keyfile "$work/munge.key"
munged --force --key-file "$work/munge.key" --socket "$work/munge.socket" --pid-file "$work/munge.pid" \
    --seed-file "$work/munge.seed" --log-file "$work/munge.log"
slurmctld -D >"$out/slurmctld.log" 2>&1 &
for node in 1 2; do
    unshare --uts --time --monotonic $((node * 1000)) --fork \
        sh -c "hostname node$node && exec slurmd -D -N node$node" >"$out/node$node.log" 2>&1 &
done

rustc --edition=2024 --crate-type=cdylib -o "$work/driver/libcuda.so.1" "$repository/tests/recording/fake/cuda.rs"
cp "$repository/tests/recording/fake/fake_cuda.py" "$work/site-packages"
export LD_LIBRARY_PATH=$work/driver CONCBENCH_CUPTI=$work/driver/libcuda.so.1 PYTHONPATH=$work/site-packages

cd "$out"
timeout 120 srun --nodes 2 --ntasks-per-node 1 \
    "$binary" record --trace 'job/{host}.trace' -- python3 "$repository/tests/recording/fake/node.py" "$work" >record.txt
"$binary" analyze job | tee analyze.txt
grep -q '^rank 3, node.py' analyze.txt
