#!/bin/bash
# Run the driver itself as a small job, so that you can log out. It submits the workers' jobs.
# With softbow's environment active:
#
#   sbatch deploy/driver.sbatch CONFIG --cluster deploy/slurm.yaml --store STORE --out OUT
#
# If the time runs out, submit it again: the run goes on from the store.
#SBATCH --job-name=softbow-driver
#SBATCH --output=softbow-driver-%j.log
#SBATCH --cpus-per-task=1
#SBATCH --mem=4G
#SBATCH --time=24:00:00
#SBATCH --signal=B:TERM@60
set -euo pipefail

# The workers' jobs would inherit this job's resources through these variables.
for name in "${!SLURM_@}"; do
    [[ $name == SLURM_CONF* ]] || unset "$name"
done

# With exec, SIGTERM reaches the driver, which then cancels the workers' jobs.
exec softbow run "$@"
