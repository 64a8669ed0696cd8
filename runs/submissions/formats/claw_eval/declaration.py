"""The registry entry of the official harness's output format."""

from runs.submissions.files.zip_stream import ZIP_MIME_TYPE
from runs.submissions.formats.base import ExportFormat, Format
from runs.submissions.formats.claw_eval.reader import ClawEvalReader
from runs.submissions.formats.claw_eval.writer import iter_batch_zip_chunks

CLAW_EVAL = Format(
    description="Claw-Eval traces (.jsonl), batch_results.json or score_summary.json",
    create_reader=ClawEvalReader,
    exports=(ExportFormat("traces.zip", ZIP_MIME_TYPE, iter_batch_zip_chunks),),
)
