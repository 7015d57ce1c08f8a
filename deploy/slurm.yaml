# softbow run CONFIG --cluster deploy/slurm.yaml      (--dry-run prints the job script)
# The data, the store, --out and this Python must be at the same paths on every node.
kind: slurm
jobs: 2                 # kept in the queue; the run starts with the first that arrives
wait: 1 hour            # stop after this long without any worker
replacements: 10        # lost jobs to replace

# The rest describes one job, in the options of dask_jobqueue.SLURMCluster.
cores: 4                # one worker each
memory: 8GB
walltime: "01:00:00"    # workers retire before it, and a new job takes over
# queue: compute
# account: my-project
# interface: ib0        # the network between this machine and the nodes
# job_extra_directives: ["--qos=normal"]
# job_script_prologue: ["module load python"]
