import threading

from tests.claw_site.operations.process_helpers import (
    assert_run_complete,
    count_uncounted_attempts,
    enqueue_run,
    execute_sql,
    generate_slow_agent_reply,
    is_run_finished,
)
from tests.support.cli import CliRunner
from tests.support.servers import start_s3_server
from tests.support.waiting import wait_until


def test_two_clusters_with_separate_data_directories_share_a_run(cli, fake_model, postgres, tmp_path):
    both_have_leases = threading.Event()
    agent = fake_model(lambda request: both_have_leases.wait(120) and generate_slow_agent_reply(request))
    second_cli = CliRunner(tmp_path / "other")
    with start_s3_server(tmp_path / "s3") as s3_variables:
        for runner in (cli, second_cli):
            runner.env |= s3_variables | {"DATABASE_URL": postgres.get_database_url()}
        cli("suite", "list")
        workers = [runner.spawn_process("worker") for runner in (cli, second_cli)]
        try:
            assert all("is running" in worker.stdout.readline() for worker in workers)
            run_id = enqueue_run(cli, agent, trial_count=60, concurrency=20)
            lease_counts_sql = (
                "SELECT lease_owner, COUNT(*) FROM runs_trial WHERE lease_owner <> '' GROUP BY lease_owner"
            )
            wait_until(lambda: [count for _, count in execute_sql(cli, lease_counts_sql)] == [10, 10])
            both_have_leases.set()
            wait_until(lambda: is_run_finished(cli, run_id))
        finally:
            both_have_leases.set()
            for worker in workers:
                worker.terminate()
                worker.wait()
        assert_run_complete(second_cli, run_id, 60)
        assert count_uncounted_attempts(second_cli) == 0
        assert not list(tmp_path.glob("*/evidence"))

        second_cli("backup", tmp_path / "backup.tar")
    restored = CliRunner(tmp_path / "restored")
    restored.env["DATABASE_URL"] = postgres.create_database("restored")
    restored("restore", tmp_path / "backup.tar")
    assert_run_complete(restored, run_id, 60)
