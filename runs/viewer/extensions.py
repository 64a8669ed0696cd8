"""Extension points at which other applications add HTML to the trial page.

`settings.VIEWER_EXTENSIONS` maps an extension point to the dotted paths of its functions. Each function is
called with the request and the arguments below, and returns a safe string, or "" to add nothing.

| Extension point   | Arguments            | Position                                       |
|-------------------|----------------------|------------------------------------------------|
| `head`            |                      | The end of `<head>`                            |
| `score_panel`     | `trial`              | Between the score and the verdicts             |
| `verdict_actions` | `trial`, `verdict`   | The footer of each verdict card                |
| `item_actions`    | `trial`, `anchor_id` | The header of each step, request and artifact  |
| `shortcuts`       |                      | The `<dl>` of the keyboard shortcuts dialog    |

viewer.css shows a link with the class `card-action` in an item's header only on hover or focus. viewer.js
does not intercept a link that has the attribute `data-reload`, or is inside an element that has it.
"""

from collections.abc import Callable
from functools import cache
from typing import Literal

from django.conf import settings
from django.http import HttpRequest
from django.utils.html import conditional_escape
from django.utils.module_loading import import_string
from django.utils.safestring import SafeString

ExtensionPoint = Literal["head", "score_panel", "verdict_actions", "item_actions", "shortcuts"]


def render_extensions(point: ExtensionPoint, request: HttpRequest, *arguments: object) -> SafeString:
    """Concatenate the output of the functions configured for `point`, escaping any that is not safe."""
    html = SafeString()
    for dotted_path in settings.VIEWER_EXTENSIONS.get(point, ()):
        if output := _import_extension(dotted_path)(request, *arguments):
            html += conditional_escape(output)
    return html


@cache
def _import_extension(dotted_path: str) -> Callable[..., str]:
    extension: Callable[..., str] = import_string(dotted_path)
    return extension
