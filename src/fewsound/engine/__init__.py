"""Runs jobs whose outputs are reused while their fingerprints match. Nothing here knows what a job computes.

A caller subclasses `job.Job` and `job_source.JobSource`, takes `run_lock.locked`, and calls `launch.run_jobs` with
`options.LaunchOptions`. That groups the unfinished jobs into batches, and opens a queue for each. A launcher starts
workers, which rebuild the jobs from the queue's `WorkSpec` and take them one by one.
"""
