"""The registry entry of the Clawboard bundle format."""

from runs.submissions.files.zip_stream import ZIP_MIME_TYPE
from runs.submissions.formats.base import ExportFormat, Format
from runs.submissions.formats.bundle.reader import BundleReader
from runs.submissions.formats.bundle.writer import iter_bundle_zip_chunks

BUNDLE = Format(
    description="a Clawboard bundle",
    create_reader=BundleReader,
    exports=(ExportFormat("bundle.zip", ZIP_MIME_TYPE, iter_bundle_zip_chunks),),
)
