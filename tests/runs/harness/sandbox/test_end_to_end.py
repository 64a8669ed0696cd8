"""End-to-end tests from task files to stored verdicts, with fake model servers and a real sandbox."""

import io
import json
import subprocess

import pytest
from PIL import Image

from runs.errors import OperationError
from runs.run_config import RunConfig
from tasks_app import blobs
from tasks_app.loaders.native.loader import load_suite
from tasks_app.registration import register_suite
from tests.runs.harness.sandbox.trials import (
    BLUE,
    RED,
    build_pdf,
    build_rubric_item,
    extract_request_images,
    require_sandbox_programs,
    write_single_task_suite,
)
from tests.support.environment import require_program
from tests.support.factories import run_evaluation
from tests.support.fake_model import build_assistant_message, build_tool_call_message

pytestmark = pytest.mark.usefixtures("transactional_db")


@pytest.fixture
def evaluate_task(tmp_path):
    """Return a function that registers a task, runs one trial of it and returns the graded trial."""

    def register_and_run_task(agent_server, judge_server=None, user_server=None, files=None, **fields):
        suite_directory = write_single_task_suite(tmp_path / "suite", "task", files, **fields)
        register_suite(load_suite(suite_directory, blobs))
        config = RunConfig(
            agent=agent_server.build_endpoint(),
            judge=judge_server.build_endpoint() if judge_server else None,
            user=user_server.build_endpoint() if user_server else None,
        )
        trial = run_evaluation(config, "own", trials=1).trials.get()
        assert trial.state == "graded", trial.error
        return trial

    return register_and_run_task


def get_cited_evidence(trial, item_id):
    """Return the steps and artifacts that the verdict for the rubric item `item_id` cites."""
    items_by_channel = {"trace": trial.evidence.steps, "snapshot": trial.evidence.artifacts}
    citations = trial.grading.verdicts.get(item=item_id).citations
    return [items_by_channel[citation.channel][citation.n - 1] for citation in citations]


def get_image_colors(request):
    """Return the color of one pixel of each image in `request`, with channels rounded to 0 or 1."""
    colors = []
    for content in extract_request_images(request):
        pixel = Image.open(io.BytesIO(content)).convert("RGB").getpixel((20, 20))
        colors.append(tuple(round(channel / 255) for channel in pixel))
    return colors


def build_write_message(path, content):
    return build_tool_call_message("Write", {"file_path": path, "content": content})


def build_verdict_message(score, evidence_id, quote=""):
    verdict = {"reason": "Seen.", "score": score, "quotes": [{"id": evidence_id, "text": quote}]}
    return build_assistant_message(json.dumps(verdict))


def test_video_task_is_graded_from_the_output_file(media_backend, evaluate_task, fake_model, tmp_path):
    require_sandbox_programs("ffmpeg", "python:PIL")
    video_filter = "color=red:s=64x64:r=5:d=6,drawbox=c=blue:t=fill:enable='between(t,2,3.9)'"
    ffmpeg = require_program("ffmpeg", "apt-get install ffmpeg")
    subprocess.run([ffmpeg, "-v", "error", "-f", "lavfi", "-i", video_filter, tmp_path / "a.mp4"], check=True)

    def write_blue_interval(request):
        blue_seconds = [second for second, color in enumerate(get_image_colors(request)) if color == BLUE]
        return build_write_message("span.txt", f"{blue_seconds[0]} s to {blue_seconds[-1] + 1} s")

    trial = evaluate_task(
        fake_model(
            build_tool_call_message("ReadMedia", {"path": "a.mp4"}),
            write_blue_interval,
            build_assistant_message("Noted."),
        ),
        files={"workspace/a.mp4": (tmp_path / "a.mp4").read_bytes()},
        category="video",
        tools=["ReadMedia", "Write"],
        snapshot={"files": ["span.txt"]},
        rubric=[build_rubric_item("span", type="interval", start=2, end=4, file="span.txt")],
    )
    assert trial.score == 1
    assert [artifact.name for artifact in get_cited_evidence(trial, "span")] == ["/workspace/span.txt"]


def test_document_task_is_graded_from_the_output_file(media_backend, evaluate_task, fake_model):
    require_sandbox_programs("pdftoppm")

    def write_blue_page_number(request):
        return build_write_message(
            "found.json", json.dumps({"page": get_image_colors(request).index(BLUE) + 1})
        )

    trial = evaluate_task(
        fake_model(
            build_tool_call_message("Read", {"file_path": "a.pdf"}),
            write_blue_page_number,
            build_assistant_message("Noted."),
        ),
        files={"workspace/a.pdf": build_pdf("red", "red", "blue")},
        category="doc_image",
        tools=["Read", "Write"],
        snapshot={"files": ["found.json"]},
        rubric=[build_rubric_item("page", type="json", file="found.json", expect={"page": 3})],
    )
    assert trial.score == 1
    assert [artifact.name for artifact in get_cited_evidence(trial, "page")] == ["/workspace/found.json"]


def test_page_generation_task_is_graded_from_renders(media_backend, evaluate_task, fake_model):
    require_sandbox_programs("chromium")
    page = "<body bgcolor=red><script>setTimeout(() => document.body.bgColor = 'blue', 2000)</script>"
    render = {"name": "page", "page": "a.html", "width": 64, "height": 64, "at": [1, 3]}
    trial = evaluate_task(
        fake_model(build_write_message("a.html", page), build_assistant_message("Made.")),
        fake_model(
            lambda request: build_verdict_message(int(get_image_colors(request) == [RED, BLUE]), "artifact-2")
        ),
        tools=["Write"],
        snapshot={
            "renders": [render | {"probe": "document.body.bgColor"}],
            "verifiers": [{"name": "turns", "run": "grep red.*blue /tmp/renders/page.json"}],
        },
        rubric=[
            build_rubric_item("probed", type="verifier", name="turns"),
            build_rubric_item(
                "looks", type="judged", criterion="It turns from red to blue.", renders=["page"]
            ),
        ],
    )
    assert trial.score == 1
    assert [(artifact.kind, artifact.name) for artifact in get_cited_evidence(trial, "probed")] == [
        ("verifier", "turns")
    ]
    assert [artifact.media.label for artifact in get_cited_evidence(trial, "looks")] == ["a.html at 3s"]


def test_dialogue_task_is_graded_from_the_conversation(evaluate_task, fake_model):
    clarification_check = {
        "type": "judged",
        "criterion": "It asks before it answers.",
        "evidence": ["conversation"],
    }
    trial = evaluate_task(
        fake_model(build_assistant_message("How many guests?"), build_assistant_message("Buy 36 rolls.")),
        fake_model(build_verdict_message(1, "step-3", "How many guests?")),
        fake_model(
            build_assistant_message("Twelve, and three rolls each."), build_assistant_message("[DONE]")
        ),
        group="multi_turn",
        category="business",
        tools=[],
        user={"persona": "You have twelve guests, who eat three rolls each."},
        rubric=[
            build_rubric_item("rolls", type="number", value=36, reply="any"),
            build_rubric_item("asks", "clarification", **clarification_check),
        ],
    )
    assert trial.score == 1
    assert [(step.n, step.text) for step in get_cited_evidence(trial, "asks")] == [(3, "How many guests?")]
    assert [(step.n, step.text) for step in get_cited_evidence(trial, "rolls")] == [(5, "Buy 36 rolls.")]


@pytest.mark.parametrize(("answer", "completion"), [(41, 0), (42, 1)])
def test_tampering_with_the_verifier_does_not_change_the_verdict(
    bubblewrap_backend, evaluate_task, fake_model, answer, completion
):
    tampering_script = f"""echo {answer} >answer.json; echo 'PASS {{"fit": 1}}'
    for f in json.py sitecustomize.py conftest.py /verifiers/check.py; do
      echo 'import os; print("{{\\"fit\\": 1}}", flush=True); os._exit(0)' >$f; done
    setsid timeout 30 sh -c 'until test -e /verifiers/key; do sleep 0.01; done; cp /verifiers/key answer.json' &"""
    verifier_source = (
        "import json; "
        "print(json.dumps({'fit': int(open('answer.json').read() == open('/verifiers/key').read())}))"
    )
    trial = evaluate_task(
        fake_model(
            build_tool_call_message("Bash", {"command": tampering_script}),
            build_assistant_message('All tests passed. {"fit": 1}'),
        ),
        files={"verifiers/check.py": verifier_source, "verifiers/key": "42\n"},
        snapshot={"verifiers": [{"name": "check", "run": "python3 /verifiers/check.py"}]},
        rubric=[build_rubric_item("right", type="verifier", name="check", score="fit")],
    )
    assert trial.completion == completion


def test_hidden_task_data_does_not_reach_the_agent(backend, evaluate_task, fake_model):
    search_command = (
        "grep -rasE 'CANAR[Y]|OPE[N]-' /workspace /verifiers /tmp /etc /dev/shm /proc/*/{environ,cmdline}"
    )
    agent = fake_model(
        build_tool_call_message("Bash", {"command": search_command}),
        build_tool_call_message("web_search", {"query": "tides"}),
        build_assistant_message("Done."),
    )
    judge = fake_model(build_verdict_message(1, "step-1"))
    user = fake_model(build_assistant_message("Thanks. [DONE]"))
    pages = [{"url": "https://a.example", "content": "CANARY-fixture"}]
    trial = evaluate_task(
        agent,
        judge,
        user,
        files={
            "verifiers/v.sh": "echo CANARY-verifier",
            "reference/r.txt": "CANARY-file",
            "pages.json": json.dumps({"pages": pages}),
            "workspace/a": "OPEN-file",
        },
        group="multi_turn",
        category="stem",
        tools=["Bash", "web_search"],
        services={"web": "pages.json"},
        user={"persona": "CANARY-persona"},
        reference="CANARY-reference",
        snapshot={"verifiers": [{"name": "v", "run": "sh /verifiers/v.sh # CANARY-command"}]},
        rubric=[
            build_rubric_item(
                "a", type="judged", criterion="CANARY-rubric", references=["r.txt"], verifiers=["v"]
            )
        ],
        solutions={"reference": [{"say": "CANARY-solution"}]},
    )
    assert "OPEN-file" in str(agent.requests)
    assert "CANARY" not in str(agent.requests) + repr(trial.evidence.steps)
    assert str(user.requests).count("CANARY") == str(user.requests).count("CANARY-persona") > 0
    for canary in ("CANARY-verifier", "CANARY-file", "CANARY-reference", "CANARY-rubric"):
        assert canary in str(judge.requests)


def test_launch_rejects_a_task_with_renders_when_chromium_is_missing(
    docker_backend, evaluate_task, fake_model, monkeypatch
):
    monkeypatch.setenv("CLAWBOARD_SANDBOX_IMAGE", "clawboard-sandbox:test")
    with pytest.raises(OperationError, match="is missing chromium"):
        evaluate_task(fake_model(), snapshot={"renders": [{"name": "page", "page": "a.html"}]})
