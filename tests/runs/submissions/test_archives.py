"""Unpacking of uploaded archives and directories, and the limits on them."""

import gzip
import math
import stat
import tarfile
import zipfile

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from runs.errors import OperationError
from runs.models import Run
from runs.submissions.files import limits
from runs.submissions.models import Upload
from tests.runs.submissions.samples import (
    TRACE_DIRECTORY,
    build_batch_results_file,
    build_tar_archive,
    build_three_traces,
    build_trace_events,
    build_trace_files,
    build_zip_archive,
    encode_jsonl,
    get_counted_scores,
    import_upload_content,
    import_upload_path,
)

pytestmark = pytest.mark.django_db
BATCH_FILES = build_trace_files(*build_three_traces()) | build_batch_results_file(*build_three_traces())


def build_zip_with_windows_paths(files):
    return build_zip_archive({f"a/b/c/{path}".replace("/", "\\"): content for path, content in files.items()})


def build_zip_without_directories(files):
    return build_zip_archive({path.split("/")[1]: content for path, content in files.items()})


def build_nested_archives(files):
    return build_zip_archive({"inner.zip": build_zip_archive({"run.tar.gz": build_tar_archive(files)})})


def build_zip_with_macos_metadata(files):
    metadata_files = {f"__MACOSX/{TRACE_DIRECTORY}/._{path.split('/')[1]}": b"\0" for path in files}
    return build_zip_archive(files | metadata_files)


@pytest.mark.parametrize(
    "build_archive",
    [
        build_zip_archive,
        build_tar_archive,
        pytest.param(lambda files: build_tar_archive(files, compression=""), id="uncompressed_tar"),
        pytest.param(lambda files: build_tar_archive(files, compression="xz"), id="xz_tar"),
        build_zip_with_windows_paths,
        build_zip_without_directories,
        build_nested_archives,
        build_zip_with_macos_metadata,
    ],
)
def test_every_archive_layout_imports_the_same_run(build_archive):
    [run] = import_upload_content(build_archive(BATCH_FILES), "results")
    assert get_counted_scores(run) == [1.0, 0.6, 0.8]
    assert Upload.objects.get().skipped == []


def test_gzipped_trace_is_imported():
    [run] = import_upload_content(gzip.compress(encode_jsonl(build_trace_events())), "trace.jsonl.gz")
    assert get_counted_scores(run) == [1.0]


def test_traces_are_grouped_into_runs_by_directory_and_model():
    first_directory_files = build_trace_files(build_trace_events())
    second_directory_files = build_trace_files(
        build_trace_events(trial_number=2),
        build_trace_events(trial_number=3, model="other"),
        directory="deep/down/second",
    )
    unrelated_files = {"notes.csv": "a,b\n1,2", "log.jsonl": '{"level": "info"}'}
    runs = import_upload_content(first_directory_files | second_directory_files | unrelated_files)
    trial_counts = sorted((run.model, run.trials.count()) for run in runs)
    assert trial_counts == [("acme-1", 1), ("acme-1", 1), ("other", 1)]
    assert len(Upload.objects.get().skipped) == 2


def test_symlinks_and_parent_directory_paths_are_skipped(tmp_path):
    link_target = tmp_path / "outside.jsonl"
    link_target.write_bytes(encode_jsonl(build_trace_events(trial_number=7)))
    tar_link = tarfile.TarInfo(f"{TRACE_DIRECTORY}/link.jsonl")
    tar_link.type = tarfile.SYMTYPE
    tar_link.linkname = str(link_target)
    zip_link = zipfile.ZipInfo(f"{TRACE_DIRECTORY}/link.jsonl")
    zip_link.external_attr = stat.S_IFLNK << 16
    files = build_trace_files(build_trace_events())
    files["../up.jsonl"] = encode_jsonl(build_trace_events(trial_number=8))
    directory = tmp_path / "upload"
    directory.mkdir()
    (directory / "trace.jsonl").write_bytes(encode_jsonl(build_trace_events()))
    (directory / "link.jsonl").symlink_to(link_target)
    (directory / "loop").symlink_to(tmp_path)

    [run] = import_upload_content(build_tar_archive(files | {tar_link: b""}))
    assert import_upload_content(files | {zip_link: str(link_target)}) == [run]
    assert import_upload_path(directory) == [run]
    assert get_counted_scores(run) == [1.0]
    assert [len(upload.skipped) for upload in Upload.objects.all()] == [2, 2, 2]


@pytest.mark.parametrize(
    ("limit_name", "limit_value", "expected_message"),
    [
        ("MAX_FILES", 3, "exceeds the limit of 3 files"),
        ("MAX_UNPACKED_BYTES", 5000, "unpacks to more than"),
        ("MAX_PACKED_BYTES", 500, "is larger than"),
        ("MAX_FILE_BYTES", 1000, "is larger than"),
        ("MAX_DIRECTORY_DEPTH", 2, "is nested 3 directory levels deep: expected at most 2"),
        ("MAX_PATH_LENGTH", 20, "has 54 characters: expected at most 20"),
    ],
)
@pytest.mark.parametrize("build_archive", [build_zip_archive, build_tar_archive])
def test_error_names_the_exceeded_limit(
    monkeypatch, build_archive, limit_name, limit_value, expected_message
):
    monkeypatch.setattr(limits, limit_name, limit_value)
    with pytest.raises(OperationError, match=expected_message):
        import_upload_content(build_archive(BATCH_FILES))


@pytest.mark.parametrize(
    ("member_type", "expected_message"),
    [
        (tarfile.REGTYPE, "unpacks to more"),
        (tarfile.XHDTYPE, "declares an index or header of 100,000,000,000 bytes"),
    ],
)
def test_oversized_declared_size_is_rejected_before_unpacking(member_type, expected_message):
    header = tarfile.TarInfo("huge.jsonl")
    header.type = member_type
    header.size = 100 * limits.GB
    with pytest.raises(OperationError, match=expected_message):
        import_upload_content(gzip.compress(header.tobuf(tarfile.GNU_FORMAT)))


def test_archive_nesting_beyond_the_limit_is_rejected():
    archive = build_zip_archive(BATCH_FILES)
    for _ in range(3):
        archive = build_zip_archive({"nested.zip": archive})
    with pytest.raises(OperationError, match="nested more than 3"):
        import_upload_content(archive)


def test_tar_truncated_between_two_members_is_rejected():
    first_path = next(iter(BATCH_FILES))
    first_member = build_tar_archive({first_path: BATCH_FILES[first_path]}, compression="").rstrip(b"\0")
    end_offset = math.ceil(len(first_member) / tarfile.BLOCKSIZE) * tarfile.BLOCKSIZE
    with pytest.raises(OperationError, match=r"truncated \(the end-of-archive marker is missing\)"):
        import_upload_content(build_tar_archive(BATCH_FILES, compression="")[:end_offset])


def test_error_for_an_upload_without_results_lists_the_supported_formats():
    with pytest.raises(OperationError, match=r"contains no results\. .*bundle.*traces.*CSV table"):
        import_upload_content({"xl/workbook.xml": "<workbook/>"}, "results.xlsx")


VALID_ARCHIVES = [
    build_zip_archive(BATCH_FILES),
    build_tar_archive(BATCH_FILES, compression="xz"),
    gzip.compress(build_tar_archive(BATCH_FILES, compression=""), mtime=0),
]


@settings(max_examples=200)
@given(st.sampled_from(range(len(VALID_ARCHIVES))), st.integers(1, 10**6), st.none() | st.integers(1, 255))
def test_corrupt_archive_is_rejected_or_imported_completely(archive_index, offset, xor_mask):
    """The byte at `offset` is XORed with `xor_mask`. Without a mask, the archive is truncated there."""
    content = bytearray(VALID_ARCHIVES[archive_index])
    offset %= len(content)
    if xor_mask:
        content[offset] ^= xor_mask
    else:
        del content[offset:]
    initial_run_count = Run.objects.count()
    try:
        runs = import_upload_content(bytes(content), separate=True)
    except OperationError:
        assert Run.objects.count() == initial_run_count
    else:
        assert [get_counted_scores(run) for run in runs] == [[1.0, 0.6, 0.8]]
