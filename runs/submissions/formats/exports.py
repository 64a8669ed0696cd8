"""The export formats of all registered formats, indexed by name."""

from dataclasses import replace

from runs.submissions.formats.registry import FORMATS

EXPORT_FORMATS = {export.name: export for file_format in FORMATS for export in file_format.exports}
# The downloads that visitors may request for a run of a private suite.
SCORE_ONLY_EXPORT_FORMATS = {
    name: replace(export, iter_content=export.iter_score_only_content)
    for name, export in EXPORT_FORMATS.items()
    if export.iter_score_only_content
}
