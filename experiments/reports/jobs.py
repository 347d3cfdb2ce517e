from experiments.services.runs import Job

JOBS: tuple[Job, ...] = ()
