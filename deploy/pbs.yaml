# softbow run CONFIG --cluster deploy/pbs.yaml      (--dry-run prints the job script)
# The data, the store, --out and this Python must be at the same paths on every node.
kind: pbs
jobs: 2                 # kept in the queue; the run starts with the first that arrives
wait: 1 hour            # stop after this long without any worker
replacements: 10        # lost jobs to replace

# The rest describes one job, in the options of dask_jobqueue.PBSCluster.
cores: 4                # one worker each
memory: 8GB
walltime: "01:00:00"    # workers retire before it, and a new job takes over
# queue: workq
# account: my-project
# resource_spec: nodes=1:ppn=4,mem=8gb      # for Torque; the default suits PBS Pro and OpenPBS
# interface: ib0        # the network between this machine and the nodes
# job_script_prologue: ["module load python"]
