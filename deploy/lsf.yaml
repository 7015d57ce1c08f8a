# softbow run CONFIG --cluster deploy/lsf.yaml      (--dry-run prints the job script)
# The data, the store, --out and this Python must be at the same paths on every node.
kind: lsf
jobs: 2                 # kept in the queue; the run starts with the first that arrives
wait: 1 hour            # stop after this long without any worker
replacements: 10        # lost jobs to replace

# The rest describes one job, in the options of dask_jobqueue.LSFCluster.
cores: 4                # one worker each
memory: 8GB
walltime: "01:00"       # hours:minutes; workers retire before it, and a new job takes over
use_stdin: true         # bsub < script
# lsf_units: mb         # LSF_UNIT_FOR_LIMITS, if lsf.conf cannot be read from here
# queue: normal
# project: my-project
# interface: ib0        # the network between this machine and the nodes
# job_script_prologue: ["module load python"]
