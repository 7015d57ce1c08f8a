# softbow run CONFIG --cluster deploy/sge.yaml      (--dry-run prints the job script)
# The data, the store, --out and this Python must be at the same paths on every node.
kind: sge
jobs: 2                 # kept in the queue; the run starts with the first that arrives
wait: 1 hour            # stop after this long without any worker
replacements: 10        # lost jobs to replace

# The rest describes one job, in the options of dask_jobqueue.SGECluster.
cores: 4                # one worker each
memory: 8GB
walltime: "01:00:00"    # workers retire before it, and a new job takes over
# Grid Engine reserves only what these two lines ask for. Their names differ between sites.
resource_spec: h_vmem=4G
job_extra_directives: ["-pe smp 4"]
# queue: all.q
# project: my-project
# interface: ib0        # the network between this machine and the nodes
# job_script_prologue: ["module load python"]
