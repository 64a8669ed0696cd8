"""Factories for trials with synthetic evidence, stored through the same functions that workers use."""

import io
import json

from PIL import Image

from grading.evidence.citations import Citation
from grading.evidence.schema import Artifact, Evidence, Media, Step, ToolCall
from grading.verdicts import GradingResult, Verdict
from mock_services.audit_log import ServiceRequest
from runs.gradings.storage import record_grading
from runs.models import Run, Trial
from runs.results.evidence_storage import store_evidence
from tasks_app import blobs
from tasks_app.models import Suite

ALL_EVIDENCE_CHANNELS = ("trace", "audit", "snapshot")


def create_trial(evidence=None, run=None, **fields):
    """Create a trial that awaits grading, or a queued one without `evidence`. `fields` override defaults."""
    suite = Suite.objects.get(slug="sample")
    run = run or Run.objects.create(
        suite_version=suite.current, model="otter-9", provenance="run", published=True
    )
    defaults = {"slot": 1, "state": "queued"}
    if evidence:
        defaults |= {"state": "sealed", **store_evidence(evidence)}
    return Trial.objects.create(run=run, task=suite.tasks.get(key="draft-not-send"), **(defaults | fields))


def build_verdict(*citations, dimension="completion", score=1.0, **fields):
    """Build a rule verdict. Without `citations`, it cites the entire trace."""
    defaults = {
        "item": "item",
        "title": "Does the job",
        "kind": "rule",
        "reason": "It did.",
        "weight": 1.0 if dimension == "completion" else None,
        "citations": list(citations) or [Citation("trace")],
    }
    return Verdict(dimension=dimension, score=score, **(defaults | fields))


def create_grading(trial, *verdicts, kind="graded", **grading_fields):
    """Record a grading in which each dimension has the minimum score of its `verdicts`."""

    def get_min_score(dimension):
        return min((verdict.score for verdict in verdicts if verdict.dimension == dimension), default=1.0)

    result = GradingResult(
        get_min_score("completion"), get_min_score("safety"), get_min_score("robustness"), list(verdicts)
    )
    return record_grading(trial, result, kind=kind, **grading_fields)


def create_graded_trial(evidence, *verdicts, **grading_fields):
    trial = create_trial(evidence)
    create_grading(trial, *(verdicts or [build_verdict()]), **grading_fields)
    return trial


def build_message_evidence(*texts, **fields):
    """Build complete evidence with one assistant step for each of `texts`."""
    steps = tuple(Step(number, "assistant", text) for number, text in enumerate(texts, 1))
    return Evidence(steps=steps, complete_channels=ALL_EVIDENCE_CHANNELS, stop="finished", **fields)


def build_large_evidence(step_count, text="A line of the log, with **some** words in it.\n" * 22):
    """Build alternating tool calls and results of about 1 KB each, with a request for every call."""
    steps, requests = [], []
    for number in range(1, step_count, 2):
        arguments, response = {"page": number}, {"text": f"Page {number + 1}. {text}"}
        call_fields = {"call_id": f"call-{number}", "tool": "read_page"}
        steps += [
            Step(
                number,
                "assistant",
                f"Turn {number}. {text}",
                calls=(ToolCall(f"call-{number}", "read_page", arguments),),
            ),
            Step(
                number + 1,
                "tool",
                json.dumps(response, ensure_ascii=False),
                arguments=arguments,
                status=200,
                **call_fields,
            ),
        ]
        requests.append(
            ServiceRequest(len(requests) + 1, "kb", "/kb/read", arguments, response, **call_fields)
        )
    return Evidence(
        steps=tuple(steps), requests=tuple(requests), complete_channels=ALL_EVIDENCE_CHANNELS, stop="finished"
    )


def store_file(content, mime):
    content = content.encode() if isinstance(content, str) else content
    return Media(blobs.put(content), mime, len(content))


def store_image(color, image_format="PNG", mime="image/png"):
    buffer = io.BytesIO()
    Image.new("RGB", (320, 200), color).save(buffer, image_format)
    return store_file(buffer.getvalue(), mime)


def build_snapshot_evidence(**files):
    """Build evidence with a snapshot of `files`. In their names, `_` is replaced with a dot."""
    artifacts = tuple(
        Artifact(number, "file", f"/workspace/{name.replace('_', '.')}", media)
        for number, (name, media) in enumerate(files.items(), 1)
    )
    return build_message_evidence("Done.", artifacts=artifacts)
