from types import SimpleNamespace
from urllib.request import urlopen

import pytest
from django.template import Context, Origin, Template
from django.template.loader import render_to_string

from tests.strict_templates import TEMPLATE_DIRECTORY, report_and_clear_failed_lookups


class BrokenProperty:
    @property
    def value(self):
        return self.old


def render_source(source, directory=TEMPLATE_DIRECTORY):
    template = Template(source, Origin(str(directory / "example.html"), "example.html"))
    return template.render(Context({"run": SimpleNamespace(new=1, judge=None), "broken": BrokenProperty()}))


@pytest.mark.parametrize(
    "source",
    [
        "{{ old }}",
        "{{ run.old }}",
        "{{ run.old|default:'none' }}",
        "{% if run.old %}{% endif %}",
        "{% if run.new and not run.old %}{% endif %}",
        "{% if run.new and broken.value %}{% endif %}",
        "{% for item in run.old %}{% endfor %}",
        "{% with value=run.old %}{% endwith %}",
    ],
)
def test_unknown_name_fails(failed_template_lookups, source):
    render_source(source)
    with pytest.raises(pytest.fail.Exception, match=r"example\.html:1: .*'old'"):
        report_and_clear_failed_lookups(failed_template_lookups)


def test_lookup_on_none_is_allowed(failed_template_lookups):
    render_source("{{ run.judge.model }}")
    assert not failed_template_lookups


def test_third_party_template_is_ignored(failed_template_lookups, tmp_path):
    render_source("{{ old }}", tmp_path)
    assert not failed_template_lookups


def test_failure_names_the_included_template(failed_template_lookups):
    render_to_string("parts/fields.html", {"form": {"visible_fields": [object()]}})
    with pytest.raises(pytest.fail.Exception, match=r"parts/field\.html:\d+: field\.label"):
        report_and_clear_failed_lookups(failed_template_lookups)


def test_failure_in_live_server_thread_is_recorded(failed_template_lookups, live_server, settings):
    [engine] = settings.TEMPLATES
    settings.TEMPLATES = [engine | {"OPTIONS": engine["OPTIONS"] | {"context_processors": []}}]
    urlopen(f"{live_server.url}/login/").close()
    with pytest.raises(pytest.fail.Exception, match=r"base\.html:\d+: user\."):
        report_and_clear_failed_lookups(failed_template_lookups)
