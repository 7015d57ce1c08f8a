import pytest

from softbow.runtime.cluster.batch.systems import SYSTEMS

# Job 11 runs, 12 waits and 13 will never run, in the layout of each system's listing.
LISTINGS = {
    "slurm": "11 RUNNING None\n12 PENDING Nodes required for job are DOWN\n13 COMPLETING None\n",
    "pbs": """
server:
                                                            Req'd  Req'd   Elap
Job ID          Username Queue    Jobname    SessID NDS TSK Memory Time  S Time
--------------- -------- -------- ---------- ------ --- --- ------ ----- - -----
11.server       user     workq    softbow      4242   1   4 7630mb 01:00 R 00:02
12.server       user     workq    softbow       --    1   4 7630mb 01:00 Q   --
13.server       user     workq    softbow      4243   1   4 7630mb 01:00 E 00:59
""",
    "sge": """job-ID  prior   name       user   state submit/start at     queue     slots
-----------------------------------------------------------------------------
     11 0.55500 softbow    user   r     01/02/2025 10:00:00 all.q@n1      4
     12 0.00000 softbow    user   qw    01/02/2025 10:00:00               4
     13 0.00000 softbow    user   Eqw   01/02/2025 10:00:00               4
""",
    "lsf": "11 RUN\n12 PEND\n13 EXIT\n",
    "htcondor": "11.0 2 undefined\n12.0 1 undefined\n13.0 5 Job has gone over memory limit\n",
}


@pytest.mark.parametrize("kind", SYSTEMS)
def test_a_listing_gives_each_jobs_phase(kind):
    jobs = SYSTEMS[kind].read_listing(LISTINGS[kind])
    phases = {float(job): listed.phase for job, listed in jobs.items()}
    assert phases == {11: "running", 12: "pending", 13: "ended"}


@pytest.mark.parametrize(
    ("kind", "walltime", "seconds"),
    [
        ("slurm", "90", 5400),
        ("slurm", "10:30", 630),
        ("slurm", "2-12", 216000),
        ("slurm", "1-00:01:01", 86461),
        ("slurm", "UNLIMITED", 0),
        ("lsf", "10:30", 37800),
        ("pbs", "90", 90),
        ("sge", "01:30:00", 5400),
    ],
)
def test_a_walltime_means_what_it_means_to_the_batch_system(kind, walltime, seconds):
    assert SYSTEMS[kind].walltime_seconds(walltime) == seconds


@pytest.mark.parametrize(
    ("kind", "answer", "flags"),
    [
        ("slurm", "Submitted batch job 4711", ()),
        ("slurm", "Submitted batch job 4711 on cluster c2", ("--clusters=c2",)),
        ("slurm", "4711;c2", ("--clusters=c2",)),
        ("pbs", "4711.pbs01.site", ()),
        ("pbs", "4711", ()),
        ("sge", 'Your job 4711 ("job2") has been submitted', ()),
        ("lsf", "Job <4711> is submitted to queue <q1>.", ()),
        ("htcondor", "Submitting job(s).\n1 job(s) submitted to cluster 4711.", ()),
    ],
)
def test_a_jobs_id_is_found_among_banners(kind, answer, flags):
    banner = "Welcome to login3\n2026\n1.5\n90% of 5 TB used\n"
    assert SYSTEMS[kind].read_submission(f"{banner}{answer}\nBye from login3\n") == ("4711", flags)
    assert SYSTEMS[kind].read_submission("Welcome to login3\n") is None


@pytest.mark.parametrize(
    ("given", "written"), [("01:30:00", "1:30"), ("0:05:01", "0:06"), ("90", "90")]
)
def test_lsf_is_given_no_seconds(given, written):
    assert SYSTEMS["lsf"].written_walltime(given) == written
