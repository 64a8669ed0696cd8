"""The loader of the project's templates."""

import re

from django.template import Origin
from django.template.loaders import filesystem

_PREFORMATTED_OR_INDENTATION = re.compile(r"(<(pre|textarea)\b.*?</\2\s*>)|^ +", re.DOTALL | re.MULTILINE)


class Loader(filesystem.Loader):
    """Strips indentation from template sources, except inside `pre` and `textarea`.

    Indentation would count against page size limits and the viewer's byte budgets. Line numbers are unchanged.
    """

    def get_contents(self, origin: Origin) -> str:
        return _PREFORMATTED_OR_INDENTATION.sub(r"\1", super().get_contents(origin))
