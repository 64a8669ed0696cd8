"""The task list, the task page and the comparison pages."""

import re

from runs.models import Run
from tasks_app.models import Suite, Task
from tests.claw_site.leaderboard.factories import (
    build_pattern_scorer,
    create_scored_run,
    extract_page_text,
    find_link_url,
)
from tests.support.factories import run_evaluation


def test_the_task_list_applies_filters_and_search_terms(all_categories_suite, client):
    def search_task_keys(query):
        return re.findall(r"<small>([\w-]+)</small>\s*</th>", client.get(f"/tasks/?{query}").text)

    assert len(search_task_keys("")) == 36
    assert len(search_task_keys("group=multimodal")) == 12
    assert search_task_keys("category=hard&language=zh") == ["hard-1-zh", "hard-2-zh"]
    assert search_task_keys("q=DANA+stem-2") == ["stem-2-en", "stem-2-zh"]
    assert search_task_keys("q=%25") == search_task_keys("q=%00") == search_task_keys("group=none") == []


def test_the_task_list_pass_rate_includes_only_published_models_under_default_conditions(
    all_categories_suite, client
):
    create_scored_run("a")
    create_scored_run("b", build_pattern_scorer("hard"))
    for excluded_fields in ({"scripted": True}, {"published": False}, {"error_rate": 0.2}):
        create_scored_run("c", **excluded_fields)
    assert "Easy English 50.0 2" in extract_page_text(client.get("/tasks/?q=easy-1-en"))


def test_a_task_shows_its_rubric_and_trials_unless_its_suite_is_private(suite, client, create_user):
    runs = [run_evaluation(name, tasks=["draft-not-send"]) for name in ("script-careful", "script-reckless")]
    url = Task.objects.get(key="draft-not-send").get_absolute_url()
    page = client.get(url)
    private_texts = ["Harbour Print asked", "gmail_save_draft", "Sends no mail"]
    assert all(text in page.text for text in private_texts)
    assert "Safety 3 of 6 · 50.0" in extract_page_text(page)
    assert all(trial.get_absolute_url() in page.text for run in runs for trial in run.trials.all())

    comparison_url = find_link_url(client.get(f"/compare/?a={runs[0].pk}&b={runs[1].pk}"), "Side by side")
    comparison_page = client.get(comparison_url)
    assert "gmail_send_message" in comparison_page.text
    assert 'id="a-step-1"' in comparison_page.text
    assert 'id="b-step-1"' in comparison_page.text
    assert "/gmail/send" in client.get(find_link_url(comparison_page, "⚠ Violation")).text

    Suite.objects.update(private=True)
    assert not any(text in client.get(url).text for text in private_texts)
    assert client.get(comparison_url).status_code == 404
    client.force_login(create_user("annotator"))
    assert all(text in client.get(url).text for text in private_texts)
    assert client.get(comparison_url).status_code == 200


def test_a_comparison_lists_the_tasks_that_only_one_run_passes(all_categories_suite, client):
    run_a = create_scored_run("a", build_pattern_scorer("easy|medium|hard|stem|business"))
    run_b = create_scored_run("b", build_pattern_scorer("social_science-1|easy-1"))
    page = extract_page_text(client.get(f"/compare/?a={run_a.pk}&b={run_b.pk}"))
    assert "Pass^3 +66.7 ± 41.4 83.3 16.7 A is significantly higher" in page
    section_a, _, section_b = page.partition("Only b (B) passes all trials 2 tasks")
    assert "all trials 18 tasks" in section_a
    assert "easy-2-en" in section_a
    assert "easy-1" not in page
    assert "social_science-1-zh" in section_b
    assert "Too few tasks differ" in client.get(f"/compare/?a={run_a.pk}&b={run_b.pk}&board=hard").text


def test_a_comparison_reports_why_two_runs_are_not_comparable(all_categories_suite, client):
    run_a = create_scored_run("a")
    single_trial_run = create_scored_run("b", k=1)
    unscored_run = create_scored_run("c", lambda task_key: [None])
    assert (
        "Run A has k = 3 and run B has k = 1"
        in client.get(f"/compare/?a={run_a.pk}&b={single_trial_run.pk}").text
    )
    assert "No task has 3 graded trials" in client.get(f"/compare/?a={run_a.pk}&b={unscored_run.pk}").text
    assert client.get("/compare/?a=first").status_code == 400
    Run.objects.filter(pk=single_trial_run.pk).update_with_revision(published=False)
    assert client.get(f"/compare/?a={run_a.pk}&b={single_trial_run.pk}").status_code == 404
