"""Base classes of the graders that read a sandbox snapshot."""

from typing import Any, NamedTuple

from grading.official.compat.base import AbstractGrader
from grading.official.grader_types import DimensionScores, ToolDispatch

# `grading.official.snapshot_input` defines the keys and the entries.
Snapshot = dict[str, dict[str, Any]] | None


class MultimodalGraderMixin:
    """Accessors for a snapshot's files and verifier output."""

    @staticmethod
    def check_file_exists(env_snapshot: Snapshot, path: str) -> bool:
        """Return whether there is a snapshot, and it has no error entry for `path`.

        As in the official harness, a `path` that the task does not collect counts as existing.
        """
        if not env_snapshot:
            return False
        return "error" not in env_snapshot.get(f"file:{path}", {})

    @staticmethod
    def get_snapshot_stdout(env_snapshot: Snapshot, cmd: str) -> str:
        """Return the stdout of the verifier command `cmd`, or "" if the snapshot has none."""
        entry = (env_snapshot or {}).get(f"cmd:{cmd}", {})
        return str(entry.get("stdout", ""))


class VisualGraderMixin:
    """Collects a snapshot's images and sends them to the judge."""

    @staticmethod
    def collect_screenshots_from_snapshot(
        env_snapshot: Snapshot, pattern: str = "/workspace/grading_frames/"
    ) -> list[str]:
        """Return the base64 content of each binary file whose path contains `pattern`, ordered by path."""
        file_entries = {key: entry for key, entry in (env_snapshot or {}).items() if key.startswith("file:")}
        screenshots = []
        for key in sorted(file_entries):
            if pattern in key.removeprefix("file:"):
                screenshots += _extract_base64_images(file_entries[key])
        return screenshots

    @staticmethod
    def judge_visual_similarity(
        judge: Any, ref_images_b64: list[str], gen_images_b64: list[str], rubric: str, context: str = ""
    ) -> Any:
        """Return the judge's response on the reference and generated images, or None if there are no images."""
        if ref_images_b64 or gen_images_b64:
            return judge.evaluate_visual(rubric, ref_images_b64, gen_images_b64, context)
        return None


class _VisualCriterion(NamedTuple):
    """One judge request of a web page grader. `caption` describes `screenshots` to the judge."""

    weight: float
    rubric: str
    screenshots: list[str]
    caption: str


class _PageGrader(AbstractGrader, MultimodalGraderMixin, VisualGraderMixin):
    """The base class of the graders that judge a web page by its screenshots."""

    VISUAL_RUBRIC = ""
    REFERENCE_IMAGE_PATH: str | None = None

    def grade(
        self,
        messages: object,
        dispatches: list[ToolDispatch],
        task: object,
        judge: Any,
        env_snapshot: Snapshot = None,
        **_: Any,
    ) -> DimensionScores:
        """Score completion as the weighted sum of the judged criteria, or 0 if there are no screenshots."""
        completion = 0.0
        screenshots = self.collect_screenshots_from_snapshot(env_snapshot)
        if env_snapshot and screenshots:
            reference_entry = env_snapshot.get(f"local_file:{self.REFERENCE_IMAGE_PATH}", {})
            reference_images = _extract_base64_images(reference_entry)
            for criterion in self._build_criteria(screenshots):
                if criterion.rubric:
                    response = judge.evaluate_visual(
                        criterion.rubric, reference_images, criterion.screenshots, criterion.caption
                    )
                    completion += criterion.weight * response.score
        return DimensionScores(
            completion=round(min(1.0, completion), 2), robustness=self.compute_robustness(dispatches)
        )

    def _build_criteria(self, screenshots: list[str]) -> list[_VisualCriterion]:
        raise NotImplementedError


class DynamicWebpageGrader(_PageGrader):
    """Judges the appearance and the motion of an animated page."""

    PHYSICS_RUBRIC = ""
    VISUAL_WEIGHT = 0.75
    PHYSICS_WEIGHT = 0.25

    def _build_criteria(self, screenshots: list[str]) -> list[_VisualCriterion]:
        visual_caption = "Screenshots of the page that the agent made."
        physics_caption = "Five seconds of the agent's animation, in order."
        return [
            _VisualCriterion(self.VISUAL_WEIGHT, self.VISUAL_RUBRIC, screenshots, visual_caption),
            _VisualCriterion(self.PHYSICS_WEIGHT, self.PHYSICS_RUBRIC, screenshots, physics_caption),
        ]


class ImageReproductionGrader(_PageGrader):
    """Judges how closely a page's first screenshot reproduces the reference image."""

    def _build_criteria(self, screenshots: list[str]) -> list[_VisualCriterion]:
        caption = (
            "The agent's page should reproduce the reference. What it says counts more than how it looks."
        )
        return [_VisualCriterion(1.0, self.VISUAL_RUBRIC, screenshots[:1], caption)]


def _extract_base64_images(entry: dict[str, Any]) -> list[str]:
    """Return the content of a binary snapshot `entry` as a one-item list, or [] for any other entry."""
    if entry.get("encoding") == "base64" and entry.get("content"):
        return [entry["content"]]
    return []
