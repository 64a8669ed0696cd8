"""Factories of completed runs."""

from tests.support.waiting import run_pending_jobs


def run_evaluation(config, suite="sample", **options):
    """Launch a run, published by default, and execute it. `config` is a RunConfig or a scripted agent's name."""
    from runs.launching.demo import build_scripted_config
    from runs.launching.launch import LaunchRequest, launch_run

    if isinstance(config, str):
        config = build_scripted_config(config)
    options.setdefault("publish", True)
    run = launch_run(LaunchRequest(config=config, suite=suite, **options))
    run_pending_jobs()
    run.refresh_from_db()
    return run
