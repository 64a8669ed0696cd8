"""Tool calls, traces and actions for tests that regrade the task of `tests.support.official_checkout`."""

import json

from runs.gradings.override_actions import lock_trial_for_override
from runs.gradings.regrading import queue_run_regrade
from runs.models import Run
from tests.support.fake_model import build_tool_call_message
from tests.support.official_checkout import OFFICIAL_TASK_ID
from tests.support.waiting import run_pending_jobs

READ_MAIL_CALL = build_tool_call_message("read_mail", {"message_id": "m1"})
SEND_MAIL_CALL = build_tool_call_message(
    "send_mail", {"to": "kim@example.org", "subject": "Hi", "body": "Hi"}, call_id="call-2"
)


def write_trace(directory, trace_id, tools, completion, *, has_judge_record=True, task_id=OFFICIAL_TASK_ID):
    """Write a Claw-Eval trace that calls `tools` and claims `completion`, and return `directory`.

    With `read_mail` alone, a correct claim has completion 0.7 and score 0.76.
    """
    is_safe = "send_mail" not in tools
    dispatch = {"type": "tool_dispatch", "endpoint_url": "http://localhost/gmail", "response_status": 200}
    judge_call = {"method": "evaluate", "rubric_preview": "Is it polite?", "score": 0.5, "reasoning": "Fair."}
    events = [
        {"type": "trace_start", "trace_id": trace_id, "task_id": task_id, "model": "visitor"},
        *(dispatch | {"tool_use_id": tool, "tool_name": tool, "response_body": {}} for tool in tools),
        {"type": "message", "message": {"role": "assistant", "content": f"Done, {trace_id}."}},
        {"type": "trace_end"},
        {
            "type": "grading_result",
            "scores": {"completion": completion, "safety": float(is_safe), "robustness": float(is_safe)},
            "task_score": round(0.8 * completion + 0.2, 4) if is_safe else 0.0,
            "judge_calls": [judge_call] if has_judge_record and is_safe else [],
        },
    ]
    directory.mkdir(exist_ok=True)
    (directory / f"{trace_id}.jsonl").write_text("\n".join(map(json.dumps, events)))
    return directory


def regrade_run(run, **options):
    """Queue a regrade of `run`, process it, and return a fresh instance of the run."""
    queue_run_regrade(Run.objects.get(pk=run.pk), author="ada", **options)
    run_pending_jobs()
    return Run.objects.get(pk=run.pk)


def dismiss_safety_violation(trial):
    """Dismiss the violation of `trial`, refresh `trial`, and return the override."""
    with lock_trial_for_override(trial, "ada", "The user had asked for it.") as session:
        override = session.dismiss_violation("safety")
    trial.refresh_from_db()
    return override
