"""Complete trials with a fake model server, the built-in agent and a real sandbox."""

import asyncio
import json

import pytest

from runs.harness.requirements import get_unrunnable_reason
from runs.harness.sandbox.session import get_sandbox_capacity
from tasks_app.spec import TaskLimits
from tests.runs.harness.sandbox.trials import (
    BLOB_STORE,
    build_png,
    create_task_spec,
    extract_request_images,
    require_sandbox_programs,
    run_agent_trial,
)
from tests.support.fake_model import RawHttpResponse, build_assistant_message, build_tool_call_message

pytestmark = pytest.mark.usefixtures("bubblewrap_backend")
READ_IMAGE_MESSAGE = build_tool_call_message("Read", {"file_path": "a.png"})


def get_recorded_images(evidence):
    """Return the content of every image in the `media` steps of `evidence`."""
    return [BLOB_STORE[media.digest] for step in evidence.filter_steps("media") for media in step.media]


def create_task_with_attachments(**fields):
    attachments = BLOB_STORE.store_files({"b.png": build_png("blue"), "c.csv": "x,y\n1,2"})
    return create_task_spec({"a.png": build_png()}, attachments=attachments, **fields)


def test_trace_records_exactly_the_images_that_the_model_received(fake_model):
    model = fake_model(READ_IMAGE_MESSAGE, build_assistant_message("Seen."))
    evidence = asyncio.run(run_agent_trial(create_task_with_attachments(), model.build_endpoint()))
    assert extract_request_images(model.requests[0]) == [build_png("blue")]
    assert extract_request_images(model.requests[1]) == get_recorded_images(evidence)
    assert len(get_recorded_images(evidence)) == 2
    assert "x,y\n1,2" in model.requests[0]["messages"][1]["content"][0]["text"]
    roles = [message["role"] for message in model.requests[1]["messages"]]
    assert roles == ["system", "user", "assistant", "tool", "user"]
    assert [step.call_id for step in evidence.filter_steps("media")] == ["", "call-1"]


def test_text_only_model_receives_a_note_instead_of_images(fake_model):
    model = fake_model(READ_IMAGE_MESSAGE, build_assistant_message("Blind."))
    evidence = asyncio.run(
        run_agent_trial(create_task_with_attachments(), model.build_endpoint(images=False))
    )
    assert not extract_request_images(model.requests[1])
    assert not get_recorded_images(evidence)
    assert [step.extra["withheld"] for step in evidence.filter_steps("media")] == [["b.png"], ["a.png"]]
    assert "takes no images" in model.requests[1]["messages"][-1]["content"]


@pytest.mark.parametrize(
    ("status", "error_message"),
    [
        (400, "Invalid content type. image_url is only supported by certain models."),
        (404, "No endpoints found that support image input"),
        (400, "unknown variant `image_url`, expected `text`"),
        (400, "fake is not a multimodal model"),
    ],
)
def test_request_is_retried_without_images_when_the_endpoint_rejects_them(fake_model, status, error_message):
    def reject_images(request):
        if extract_request_images(request):
            return RawHttpResponse(status, {"error": {"message": error_message}})
        return build_assistant_message("Hm.")

    model = fake_model(reject_images)
    evidence = asyncio.run(run_agent_trial(create_task_with_attachments(), model.build_endpoint()))
    assert evidence.stop == "finished"
    assert not get_recorded_images(evidence)
    assert evidence.filter_steps("event")[0].text == "images_refused"
    assert error_message not in repr(evidence)
    assert model.requests[-1]["messages"][1]["content"].startswith("Do it.")


def test_unrelated_provider_error_does_not_disable_images(fake_model):
    model = fake_model(RawHttpResponse(400, {"error": {"message": "The image is too large."}}))
    evidence = asyncio.run(run_agent_trial(create_task_with_attachments(), model.build_endpoint()))
    assert evidence.failure.source == "provider"


def test_old_frames_are_evicted_and_attachments_are_retained(fake_model):
    require_sandbox_programs("ffmpeg")
    create_video_message = build_tool_call_message(
        "Bash", {"command": "ffmpeg -f lavfi -i testsrc=s=32x32:d=4 a.mp4"}
    )
    read_video_messages = [
        build_tool_call_message("ReadMedia", {"path": "a.mp4", "fps": 25, "max_frames": count})
        for count in (10, 99)
    ]
    model = fake_model(create_video_message, *read_video_messages, build_assistant_message("Seen."))
    evidence = asyncio.run(
        run_agent_trial(create_task_with_attachments(tools=["Bash", "ReadMedia"]), model.build_endpoint())
    )
    attachment_step, old_step, new_step = evidence.filter_steps("media")
    assert extract_request_images(model.requests[-1]) == [
        BLOB_STORE[media.digest] for media in (*attachment_step.media, *new_step.media)
    ]
    assert (len(new_step.media), len(new_step.extra["withheld"])) == (63, 1)
    assert evidence.filter_steps("event")[0].extra == {"step": old_step.n}


def test_call_aborted_by_the_time_limit_is_recorded(fake_model):
    model = fake_model(build_tool_call_message("Bash", {"command": "echo begun; sleep 30"}))
    evidence = asyncio.run(
        run_agent_trial(create_task_spec(limits=TaskLimits(seconds=3)), model.build_endpoint())
    )
    assert evidence.stop == "time_limit"
    assert "snapshot" in evidence.complete_channels
    assert json.loads(evidence.steps[-1].text)["stdout"] == "begun\n"


def test_waiting_for_a_sandbox_slot_does_not_count_toward_the_time_limit(fake_model, monkeypatch):
    monkeypatch.setenv("CLAWBOARD_SANDBOX_JOBS", "1")
    model = fake_model(build_tool_call_message("Bash", {"command": "true"}), build_assistant_message("Done."))

    async def run_trial_behind_occupied_slot():
        async with get_sandbox_capacity().active_slots:
            trial_task = asyncio.create_task(
                run_agent_trial(create_task_spec(limits=TaskLimits(seconds=2)), model.build_endpoint())
            )
            await asyncio.sleep(2.5)
            assert not trial_task.done()
        return await trial_task

    assert asyncio.run(run_trial_behind_occupied_slot()).stop == "finished"


def test_missing_program_is_reported_before_and_during_a_trial(fake_model):
    task = create_task_spec(needs=["python:json", "no-such-program"])
    assert "is missing no-such-program." in get_unrunnable_reason(task)
    model = fake_model(build_assistant_message("Hi."))
    failure = asyncio.run(run_agent_trial(task, model.build_endpoint())).failure
    assert (failure.source, failure.is_permanent) == ("sandbox", True)
