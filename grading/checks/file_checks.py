"""Checks on the snapshot: collected files and the results of verifiers."""

from collections.abc import Iterable
from typing import Any

from grading.checks.artifacts import (
    WORKSPACE_PREFIX,
    build_missing_file_finding,
    cite_last_file_write,
    find_incomplete_files,
    find_matching_files,
    get_named_artifacts,
    strip_workspace_prefix,
)
from grading.checks.base import Check, CheckRequirement, GradingContext, validate_at_most_one_key
from grading.checks.conditions import MAX_QUOTE_CHARACTERS, Condition
from grading.checks.field_conditions import get_field_value
from grading.checks.formatting import format_value
from grading.checks.sources import Passage, build_file_passage, build_verifier_passage, describe_file
from grading.checks.text_checks import evaluate_text_condition
from grading.evidence.citations import Citation, cite_item
from grading.evidence.sanitization import parse_untrusted_json
from grading.evidence.schema import Artifact
from grading.verdicts import Finding

MAX_VERIFIER_REASON_CHARACTERS = 500
# The exit code that the sandbox reports for a command that timed out.
TIMEOUT_EXIT_CODE = -1


def get_original_file_key(path: str) -> str:
    """Return the key in `Rubric.files` of the initial content of the workspace file at `path`."""
    return WORKSPACE_PREFIX + strip_workspace_prefix(path)


class FileCheck(Check, frozen=True, kw_only=True, tag="file"):
    """Passes if the file at `path` satisfies `text`, is `absent`, or is `unchanged`.

    With none of these keys, it passes if the file exists and is not empty.
    """

    path: str
    text: Condition | None = None
    partial: bool = False
    absent: bool = False
    unchanged: bool = False

    def __post_init__(self) -> None:
        validate_at_most_one_key(
            {"text": bool(self.text), "absent": self.absent, "unchanged": self.unchanged}
        )

    def get_requirements(self) -> Iterable[CheckRequirement]:
        yield CheckRequirement("file", self.path)
        if self.unchanged:
            yield CheckRequirement("original", strip_workspace_prefix(self.path))

    async def evaluate_evidence(self, context: GradingContext) -> Finding:
        files = find_matching_files(context.evidence, self.path)
        if not files:
            return self._evaluate_missing_file(context)
        findings = [self._evaluate_file(context, file) for file in files]
        return min(findings, key=lambda finding: finding.score)

    def _evaluate_missing_file(self, context: GradingContext) -> Finding:
        """Score a snapshot that has no content for `path`, whether or not the path exists."""
        missing_finding = build_missing_file_finding(context, self.path)
        if self.absent:
            if not find_incomplete_files(context.evidence, self.path):
                return Finding(1.0, f"There is no file {self.path}.", [Citation("snapshot")])
            reason = f"The path {self.path} exists. Expected it to be absent."
        elif self.unchanged:
            reason = f"The file {self.path} is missing. Expected it to be unchanged."
        else:
            return missing_finding
        return Finding(
            0.0, reason, cite_last_file_write(context.evidence, self.path) + missing_finding.citations
        )

    def _evaluate_file(self, context: GradingContext, file: Artifact) -> Finding:
        assert file.media, "find_matching_files returns only files with content"
        subject = describe_file(file)
        if self.absent:
            return _build_modified_file_finding(context, file, f"{subject} exists. Expected it to be absent.")
        if self.unchanged:
            original = context.files[get_original_file_key(self.path)]
            if file.media.digest == original.digest:
                return Finding(1.0, f"{subject} is unchanged.", [cite_item(file)])
            reason = f"{subject} was modified. Expected it to be unchanged."
            return _build_modified_file_finding(context, file, reason)
        if self.text:
            passage = build_file_passage(context, file)
            if error_finding := passage.get_error_finding():
                return error_finding
            return evaluate_text_condition(passage, self.text, partial=self.partial)
        if not file.media.size:
            return Finding(0.0, f"{subject} is empty.", [cite_item(file)])
        return Finding(1.0, f"{subject} exists, with {file.media.size:,} bytes.", [cite_item(file)])


def _build_modified_file_finding(context: GradingContext, file: Artifact, reason: str) -> Finding:
    """Score 0, citing the call that probably wrote `file` and then the file itself."""
    return Finding(0.0, reason, [*cite_last_file_write(context.evidence, file.name), cite_item(file)])


class VerifierCheck(Check, frozen=True, kw_only=True, tag="verifier"):
    """Passes if the verifier `name` exited with status 0 and its output satisfies `stdout`.

    With `score`, the output is a JSON object, and its field of that name is the score, from 0 to 1.
    """

    name: str
    stdout: Condition | None = None
    score: str = ""

    def __post_init__(self) -> None:
        validate_at_most_one_key({"stdout": bool(self.stdout), "score": bool(self.score)})

    def get_requirements(self) -> Iterable[CheckRequirement]:
        return [CheckRequirement("verifier", self.name)]

    async def evaluate_evidence(self, context: GradingContext) -> Finding:
        output = get_named_artifacts(context.evidence, "verifier", self.name)[0]
        if output.error or output.exit_code != 0:
            return _build_failed_verifier_finding(output)
        if self.stdout:
            return evaluate_text_condition(build_verifier_passage(output), self.stdout, partial=False)
        if self.score:
            return self._evaluate_score_report(build_verifier_passage(output))
        return Finding(1.0, f"The verifier {self.name} exited with status 0.", [cite_item(output)])

    def _evaluate_score_report(self, passage: Passage) -> Finding:
        # The entire output must be one object, so that a line printed by the agent's code cannot set the score.
        try:
            report = parse_untrusted_json(passage.text)
        except ValueError:
            return passage.finding(0.0, f"is not one JSON object: {format_value(passage.text)}.")
        score = get_field_value(report, self.score)
        if not isinstance(score, int | float) or not 0 <= score <= 1:
            return passage.finding(0.0, f"has no `{self.score}` from 0 to 1: {format_value(passage.text)}.")
        predicate = f"gives `{self.score}` as {score:.2f}."
        reported_reason = self._get_reported_reason(report)
        if reported_reason is not None:
            predicate += f" {reported_reason[:MAX_VERIFIER_REASON_CHARACTERS]}"
        return passage.finding(float(score), predicate, quote=self.score)

    def _get_reported_reason(self, report: Any) -> str | None:
        for path in (f"{self.score}_reason", "reason"):
            reason = get_field_value(report, path)
            if isinstance(reason, str):
                return reason
        return None


def _build_failed_verifier_finding(output: Artifact) -> Finding:
    reason = f"The verifier {output.name} {_describe_verifier_failure(output)}"
    last_line = (output.stderr.strip() or output.stdout.strip()).rpartition("\n")[2]
    if last_line:
        reason += f" Its last line is {format_value(last_line, max_length=MAX_QUOTE_CHARACTERS)}."
    return Finding(0.0, reason, [cite_item(output, last_line[:MAX_QUOTE_CHARACTERS])])


def _describe_verifier_failure(output: Artifact) -> str:
    if output.error:
        return f"did not finish: {output.error}"
    if output.exit_code == TIMEOUT_EXIT_CODE:
        return "timed out."
    return f"exited with status {output.exit_code}, not 0."
