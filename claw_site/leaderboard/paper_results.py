"""Imports the result tables of the Claw-Eval paper, which are the initial rows of every site."""

import csv
from datetime import UTC, datetime

from django.conf import settings
from django.db import transaction

from runs.models import Provenance, ReportedTotal, Run
from runs.models.run import OFFICIAL_AGENT
from tasks_app.registration import get_or_create_official_version

# Stored in Run.submitter and matched on every start. Changing it imports the paper's runs a second time.
PAPER_SUBMITTER = "The Claw-Eval paper (arXiv:2604.06132)"
PAPER_JUDGES_BY_GROUP = {
    "general": ["Gemini 3 Flash"],
    "multimodal": ["Gemini 3 Flash"],
    "multi_turn": ["Claude Opus 4.6"],
}


@transaction.atomic
def import_paper_results() -> None:
    """Create a published run with reported totals for each model in the paper, unless these exist."""
    if Run.objects.filter(submitter=PAPER_SUBMITTER).exists():
        return
    runs_by_model: dict[str, Run] = {}
    with (settings.FIXTURES_DIRECTORY / "paper-results.csv").open(encoding="utf-8") as csv_file:
        for row in csv.DictReader(csv_file):
            model = row["model"]
            if model not in runs_by_model:
                runs_by_model[model] = _create_paper_run(model, row["organisation"])
            ReportedTotal.objects.create(
                run=runs_by_model[model],
                board=row["board"],
                tasks=row["tasks"],
                score=float(row["score"]) / 100,
                pass_at_k=float(row["pass_at_k"]) / 100,
                pass_hat_k=float(row["pass_hat_k"]) / 100,
            )


def _create_paper_run(model: str, organisation: str) -> Run:
    return Run.objects.create(
        suite_version=get_or_create_official_version(),
        model=model,
        agent=OFFICIAL_AGENT,
        organisation=organisation,
        provenance=Provenance.REPORTED,
        published=True,
        judge="Gemini 3 Flash, Claude Opus 4.6",
        judges_by_group=PAPER_JUDGES_BY_GROUP,
        simulated_user="Claude Opus 4.6",
        harness="claw-eval",
        submitter=PAPER_SUBMITTER,
        link="https://arxiv.org/abs/2604.06132",
        created_at=datetime(2026, 4, 1, tzinfo=UTC),
    )
