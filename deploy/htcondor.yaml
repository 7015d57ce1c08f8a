# softbow run CONFIG --cluster deploy/htcondor.yaml      (--dry-run prints the job script)
# The data, the store, --out and this Python must be at the same paths on every node.
kind: htcondor
jobs: 2                 # kept in the queue; the run starts with the first that arrives
wait: 1 hour            # stop after this long without any worker
replacements: 10        # lost jobs to replace

# The rest describes one job, in the options of dask_jobqueue.HTCondorCluster.
cores: 4                # one worker each
memory: 8GB
disk: 1GB
job_extra_directives:
  should_transfer_files: "NO"     # the nodes share the file system
# worker_extra_args: ["--lifetime", "55m"]    # if the pool limits how long a job runs
# interface: ib0        # the network between this machine and the nodes
