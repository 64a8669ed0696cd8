"""djangofmt does not read CSS, and indentation must not reach the rendered page."""

import re

from django.template import Engine

from claw_site.template_loader import Loader
from tests.strict_templates import TEMPLATE_DIRECTORY


def test_pre_wrap_elements_are_excluded_from_formatting():
    unprotected = [
        f"{path.relative_to(TEMPLATE_DIRECTORY)}: {match[0]}"
        for path in TEMPLATE_DIRECTORY.rglob("*.html")
        for match in re.finditer(
            r'(djangofmt:ignore #}\s*)?<\w+\s[^<>]*class="[^"]*\bprose\b', path.read_text()
        )
        if not match[1]
    ]
    assert not unprotected, "put {# djangofmt:ignore #} before each element of class prose"


def test_loader_removes_indentation_except_in_preformatted_elements(tmp_path):
    (tmp_path / "page.html").write_text("<div>\n  <pre>a\n  b</pre>\n  <textarea>\n c</textarea>\n</div>")
    template = Loader(Engine(), [tmp_path]).get_template("page.html")
    assert template.source == "<div>\n<pre>a\n  b</pre>\n<textarea>\n c</textarea>\n</div>"
