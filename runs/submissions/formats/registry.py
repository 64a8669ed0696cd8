"""The list of supported formats. To add one, create a package that declares a `Format`, and list it here."""

from runs.submissions.formats.base import Format
from runs.submissions.formats.bundle.declaration import BUNDLE
from runs.submissions.formats.claw_eval.declaration import CLAW_EVAL
from runs.submissions.formats.csv_table.declaration import CSV_TABLE

# A file belongs to the first format that accepts it. Formats are also read, and their exports listed, in this order.
FORMATS: tuple[Format, ...] = (
    BUNDLE,
    CLAW_EVAL,
    CSV_TABLE,
)
