#!/bin/bash
# Run everything inside one allocation, for sites where nodes may not submit jobs. Each task is one
# worker. With softbow's environment active, from a folder that the nodes share:
#
#   sbatch --ntasks=64 deploy/allocation.sbatch CONFIG --store STORE --out OUT
#
# Export INTERFACE=ib0 to choose the network. On a single node, `softbow run` needs none of this.
#SBATCH --job-name=softbow
#SBATCH --output=softbow-%j.log
#SBATCH --ntasks=4
#SBATCH --cpus-per-task=1
#SBATCH --mem-per-cpu=2G
#SBATCH --time=04:00:00
set -euo pipefail

private=$(mktemp -d "$PWD/.softbow-XXXXXX")
trap 'kill $(jobs -p) 2>/dev/null || true; rm -rf "$private"' EXIT

# TLS with a key made for this job. Dask reads these variables in all three roles.
openssl req -x509 -newkey rsa:2048 -nodes -days 365 -subj /CN=softbow \
    -keyout "$private/key.pem" -out "$private/cert.pem" 2>/dev/null
export DASK_DISTRIBUTED__COMM__REQUIRE_ENCRYPTION=True
export DASK_DISTRIBUTED__COMM__TLS__CA_FILE=$private/cert.pem
for role in SCHEDULER WORKER CLIENT; do
    export "DASK_DISTRIBUTED__COMM__TLS__${role}__CERT=$private/cert.pem"
    export "DASK_DISTRIBUTED__COMM__TLS__${role}__KEY=$private/key.pem"
done
export DASK_LOGGING__DISTRIBUTED=warning
network=(--protocol tls --no-dashboard --dashboard-address 127.0.0.1:0)
[[ -z ${INTERFACE:-} ]] || network+=(--interface "$INTERFACE")

dask scheduler "${network[@]}" --port 0 --scheduler-file "$private/scheduler.json" &
scheduler=$!
until [[ -s $private/scheduler.json ]]; do
    kill -0 "$scheduler" # ends the job if the scheduler could not start
    sleep 0.2
done

srun dask worker "${network[@]}" --scheduler-file "$private/scheduler.json" \
    --nthreads 1 --memory-limit 0 --death-timeout 60 &

softbow run "$@" --scheduler "$private/scheduler.json"
