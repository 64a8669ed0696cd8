"""Creates runs directly from scores, on a suite that has every category, and parses responses."""

import csv
import io
import re
from dataclasses import replace
from html import unescape
from itertools import product

import msgspec

from runs.models import Run, Trial
from runs.results import task_results
from tasks_app import blobs
from tasks_app.groups import CATEGORIES_BY_GROUP
from tasks_app.loaders.native.loader import load_suite
from tasks_app.models import Suite
from tasks_app.registration import register_suite
from tests.support.environment import SAMPLE_SUITE_DIRECTORY


def register_all_categories_suite(prompt="Do it.", transform_task=lambda task: task):
    """Register a version of the suite `wide`, with two clusters in two languages in each category.

    Task keys have the form `easy-1-zh`. `transform_task` returns a task's replacement, or None to omit it.
    """
    sample_suite = load_suite(SAMPLE_SUITE_DIRECTORY, blobs)
    template_task = sample_suite.tasks[0]
    tasks = []
    for group, categories in CATEGORIES_BY_GROUP.items():
        for category, number, language in product(categories, (1, 2), ("en", "zh")):
            cluster = f"{category}-{number}"
            spec = msgspec.structs.replace(template_task.spec, id=f"{cluster}-{language}", prompt=prompt)
            task = replace(
                template_task, group=group, category=category, language=language, cluster=cluster, spec=spec
            )
            if transformed_task := transform_task(task):
                tasks.append(transformed_task)
    return register_suite(replace(sample_suite, slug="wide", title="Wide", tasks=tasks))


def build_pattern_scorer(pattern):
    """Return a `get_scores` function that passes all trials of the tasks matching `pattern`, and no others."""
    return lambda task_key: [1, 1, 1] if re.search(pattern, task_key) else [0.5, 0.5, 0.5]


def create_scored_run(model, get_scores=lambda task_key: [1, 1, 1], trial_fields=None, **run_fields):
    """Create a published run of the suite `wide`, with the trial scores `get_scores(task_key)` on each task.

    A score of 0 is a violation, and None is an unscored trial. `trial_fields` are set on every trial.
    """
    version = Suite.objects.get(slug="wide").current
    run_fields = {"provenance": "run", "published": True} | run_fields
    run = Run.objects.create(suite_version=version, model=model, **run_fields)
    trials = []
    for task in version.suite.tasks.all():
        for slot, score in enumerate(get_scores(task.key), 1):
            trial = Trial(run=run, task=task, slot=slot, state="unscored", **(trial_fields or {}))
            if score is not None:
                trial.state, trial.score, trial.safety = "graded", score, float(score > 0)
            trials.append(trial)
    Trial.objects.bulk_create(trials)
    task_results.refresh_task_results(run)
    return run


def fetch_board_rows(client, suite="wide", **query):
    return client.get(f"/api/v1/boards/{suite}/", query).json()["rows"]


def parse_csv_response(response):
    return list(csv.DictReader(io.StringIO(response.content.decode("utf-8-sig"))))


def find_link_url(response, text):
    """Return the URL of the first link whose text starts with `text`."""
    return unescape(re.search(rf'href="([^"]*)"[^>]*>\s*{re.escape(text)}', response.text)[1])


def extract_page_text(response):
    """Return the page's text without tags, with whitespace collapsed."""
    return " ".join(unescape(re.sub("<[^>]*>", " ", response.text)).split())
