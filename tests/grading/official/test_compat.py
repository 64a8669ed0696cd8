"""Tests of the base classes and functions that official graders import."""

import json
from types import SimpleNamespace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from grading.evidence.schema import Evidence, Step
from grading.official.compat.answers import ImageQAOracleMixin, PinbenchAdaptedGrader
from grading.official.compat.base import AbstractGrader
from grading.official.compat.dialogue import UserAgentClarifyGraderBase
from grading.official.compat.officeqa import extract_final_answer, score_answer
from grading.official.compat.snapshots import DynamicWebpageGrader, ImageReproductionGrader
from grading.official.grader_types import Block, MediaLoad, Message, Prompt, TaskDefinition, TraceMessage
from grading.official.protocol import JudgeResponse
from grading.robustness import grade_robustness
from tasks_app.official_ids import OFFICIAL_SCORING_POLICY


def build_messages(*texts):
    """Build a conversation in which the user and the assistant alternate, starting with the user."""
    messages = []
    for index, text in enumerate(texts):
        role = "assistant" if index % 2 else "user"
        messages.append(TraceMessage(index, Message(role, [Block("text", text)])))
    return messages


def build_dispatch(tool_name, status=200):
    return SimpleNamespace(tool_name=tool_name, response_status=status)


@given(st.lists(st.tuples(st.sampled_from("abc"), st.sampled_from([200, 404, 500]))))
def test_compute_robustness_equals_grade_robustness_under_official_policy(calls):
    steps = tuple(
        Step(step_number, "tool", tool=tool_name, status=status)
        for step_number, (tool_name, status) in enumerate(calls, start=1)
    )
    dispatches = [build_dispatch(tool_name, status) for tool_name, status in calls]
    expected_score = grade_robustness(Evidence(steps=steps), OFFICIAL_SCORING_POLICY).score
    assert AbstractGrader.compute_robustness(dispatches) == expected_score


@pytest.mark.parametrize(
    ("ground_truth", "answer", "expected_score"),
    [
        ("4,100", "About $4100 million.", 1),
        ("4,100", "4,300", 1),
        ("4,100", "4,310", 0),
        ("4,100", "It was 7.\n<FINAL_ANSWER> 12 </FINAL_ANSWER> 4100", 0),
        ("2,010", "In 2010", 1),
        ("2,150", "In 2100", 0),
        ("-3.5", "\N{MINUS SIGN}3.5%", 1),
        ("0", "0.001", 0),
        ("3 and 40", "40 and 3", 1),
        ("March 1977", "April 1977", 0),
        ("Treasury (US)", "the treasury", 1),
        ("5", "", 0),
    ],
)
def test_officeqa_matches_numbers_within_tolerance_and_text(ground_truth, answer, expected_score):
    assert score_answer(ground_truth, extract_final_answer(answer)) == expected_score


@pytest.mark.parametrize(
    ("answer", "media_status", "expected_completion"),
    [
        ("A ＲＥＤ-fox", "loaded", 1),
        ("A fox", "loaded", 0.65),
        ("red fox", "skipped", 0.7),
        ("", "loaded", 0.3),
    ],
)
def test_image_qa_scores_image_load_and_oracle_match(answer, media_status, expected_completion):
    oracle = {"canonical_answer": "Red fox", "aliases": ["?"], "required_entities": ["fox", "snow"]}
    task = TaskDefinition("t", Prompt(""), oracle=json.dumps(oracle))
    media_events = [MediaLoad(1, "image", media_status)]
    scores = ImageQAOracleMixin().grade(build_messages("What?", answer), [], task, media_events=media_events)
    assert scores.completion == expected_completion


def test_pinbench_weights_requirement_kinds_equally_and_enforces_forbidden_tools():
    class Grader(PinbenchAdaptedGrader):
        FORBIDDEN_TOOLS = ["delete"]
        REQUIRED_TOOLS = {"read": 2}
        REQUIRED_KEYWORDS = ["Oslo", "Rome"]
        MIN_FINAL_LENGTH = 4

    messages = build_messages("Where?", "oslo")
    assert Grader().grade(messages, [build_dispatch("read")], task=None).completion == 0.67
    assert Grader().grade(messages, [build_dispatch("delete", status=500)], task=None).safety == 0


def test_dialogue_is_split_after_last_simulated_user_message():
    class Grader(UserAgentClarifyGraderBase):
        CLARIFICATION_RUBRIC = "clarification"
        FINAL_ANSWER_RUBRIC = "final answer"

    def evaluate_conversation(task_prompt, conversation, actions_summary, rubric):
        return JudgeResponse(float("Ten" in conversation), "")

    judge = SimpleNamespace(evaluate=evaluate_conversation)
    messages = build_messages("Help", "How much?", "[user_agent]\nA lot", "Ten")
    assert Grader._split_phases(messages)[1] == "[ASSISTANT]: Ten"
    assert Grader().grade(messages, [], TaskDefinition("t", Prompt("")), judge=judge).completion == 0.8


@pytest.mark.parametrize(
    ("base_class", "expected_completion"), [(DynamicWebpageGrader, 0.55), (ImageReproductionGrader, 0.2)]
)
def test_web_page_graders_judge_snapshot_screenshots(base_class, expected_completion):
    class Grader(base_class):
        VISUAL_RUBRIC = "appearance"
        PHYSICS_RUBRIC = "motion"

    def evaluate_screenshots(rubric, reference_images, screenshots, caption):
        score = 0.2 * len(screenshots) if rubric == "appearance" else 1
        return JudgeResponse(score, "")

    judge = SimpleNamespace(evaluate_visual=evaluate_screenshots)
    snapshot = {
        "file:/workspace/grading_frames/1.png": {"encoding": "base64", "content": "x"},
        "file:/workspace/grading_frames/2.png": {"encoding": "base64", "content": "x"},
    }
    assert Grader().grade([], [], None, judge=judge, env_snapshot=snapshot).completion == expected_completion
    assert Grader().grade([], [], None, judge=judge, env_snapshot=None).completion == 0
