"""The sandbox tools, called without a model."""

import base64
import io

import pytest
from PIL import Image

from runs.harness.tools.sandbox_schemas import SANDBOX_TOOL_SCHEMAS, build_tool_declaration
from tasks_app.spec import SANDBOX_TOOLS
from tests.runs.harness.sandbox.trials import (
    BLOB_STORE,
    BLUE,
    RED,
    build_bash_call,
    build_pdf,
    build_png,
    require_sandbox_programs,
    run_trial,
)

CLOCK_PAGE = """<title>Clock</title><body style="background:#00f;margin:0"><p id=t></p>
<script>let n = 0; setInterval(() => t.textContent = ++n, 1000); alert("hi"); missing()</script>"""


def get_center_color(image_content):
    """Return the color of the image's center pixel, with channels rounded to 0 or 1."""
    image = Image.open(io.BytesIO(image_content.content))
    center_pixel = image.getpixel((image.width // 2, image.height // 2))
    return tuple(round(channel / 255) for channel in center_pixel)


def test_every_tool_is_declared_with_primitive_types():
    assert tuple(SANDBOX_TOOL_SCHEMAS) == SANDBOX_TOOLS
    for name in SANDBOX_TOOL_SCHEMAS:
        parameters = build_tool_declaration(name)["parameters"]
        assert parameters["required"]
        declared_types = {subschema["type"] for subschema in parameters["properties"].values()}
        assert declared_types <= {"string", "integer", "number", "boolean"}


def test_file_tools_write_edit_search_and_read(backend):
    edit_arguments = {"file_path": "d/笔记.md", "old_string": "a", "new_string": "b"}
    write_body, ambiguous_edit_body, edit_body, glob_body, grep_body, line_body, file_body = run_trial(
        ("Write", {"file_path": "d/笔记.md", "content": "a\n中\na\n"}),
        ("Edit", edit_arguments),
        ("Edit", {**edit_arguments, "replace_all": True}),
        ("Glob", {"pattern": "**/*.md"}),
        ("Grep", {"pattern": "^B", "case_insensitive": True, "output_mode": "content", "head_limit": 1}),
        ("Read", {"file_path": "d/笔记.md", "offset": "2", "limit": 1}),
        ("Read", {"file_path": "/workspace/d/笔记.md", "limit": None}),
    ).response_bodies
    assert write_body == {"written": "/workspace/d/笔记.md", "bytes": 8}
    assert "2 times" in ambiguous_edit_body["error"]
    assert edit_body["replacements"] == 2
    assert [entry["path"] for entry in glob_body["files"]] == ["/workspace/d/笔记.md"]
    assert grep_body == {"output": "/workspace/d/笔记.md:1:b\n", "exit_code": 0}
    assert line_body["content"] == "     2\t中\n"
    assert file_body["content"] == "b\n中\nb\n"


def test_edit_preserves_other_bytes_and_line_endings(backend):
    result = run_trial(
        ("Edit", {"file_path": "a", "old_string": "x\ny", "new_string": "y\nx"}),
        ("Download", {"path": "a"}),
        files={"a": b"\xff\r\nx\r\ny\r\n"},
    )
    assert base64.b64decode(result.response_bodies[1]["content_b64"]) == b"\xff\r\ny\r\nx\r\n"
    assert BLOB_STORE[result.tool_results[1].files[0].digest] == b"\xff\r\ny\r\nx\r\n"


def test_tool_errors_are_returned_to_the_agent(backend):
    result = run_trial(
        build_bash_call("mkfifo pipe; printf '\\0\\377'; exit 3"),
        ("Read", {"file_path": "absent"}),
        ("Read", {"file_path": "pipe"}),
        ("Read", {"file_path": "broken.png"}),
        ("Download", {"path": "broken.png", "max_bytes": 1}),
        ("Write", {"file_path": "/usr/x", "content": ""}),
        ("Grep", {"pattern": "("}),
        ("Bash", {"command": ["ls"]}),
        files={"broken.png": "no image"},
    )
    assert result.response_bodies[0] == {"exit_code": 3, "stdout": "␀\ufffd", "stderr": ""}
    assert all(body["error"] for body in result.response_bodies[1:])
    assert [tool_result.status for tool_result in result.tool_results] == [200] * 7 + [422]


def test_large_image_is_downscaled(backend):
    result = run_trial(("ReadMedia", {"path": "a.png"}), files={"a.png": build_png("red", (2560, 100))})
    (image,) = result.tool_results[0].images
    assert Image.open(io.BytesIO(image.content)).size == (1280, 50)
    assert get_center_color(image) == RED
    assert result.response_bodies[0]["metadata"]["width"] == 2560


@pytest.mark.usefixtures("media_backend")
class TestMediaTools:
    def test_read_returns_the_selected_pdf_pages(self):
        require_sandbox_programs("pdftoppm")
        read_calls = [("Read", {"file_path": "a.pdf", "pages": pages}) for pages in ("1, 3-9", "7")]
        result = run_trial(*read_calls, files={"a.pdf": build_pdf("red", "lime", "blue")})
        assert [get_center_color(image) for image in result.tool_results[0].images] == [RED, BLUE]
        assert "has 3 pages" in result.response_bodies[1]["error"]

    def test_video_frame_matches_the_time_in_its_label(self):
        require_sandbox_programs("ffmpeg")
        blue_frame_filter = "drawbox=c=blue:t=fill:enable='between(t,2.99,3.05)'"
        result = run_trial(
            build_bash_call(f'ffmpeg -f lavfi -i color=red:s=64x64:r=10:d=5 -vf "{blue_frame_filter}" a.mp4'),
            ("ReadMedia", {"path": "a.mp4", "start_time": 2, "max_frames": 3}),
        )
        assert {image.label: get_center_color(image) for image in result.tool_results[1].images} == {
            "a.mp4 at 2s": RED,
            "a.mp4 at 3s": BLUE,
            "a.mp4 at 4s": RED,
        }

    def test_empty_video_interval_returns_an_error_with_the_limit(self):
        require_sandbox_programs("ffmpeg")
        result = run_trial(
            build_bash_call("ffmpeg -f lavfi -i color=red:s=64x64:r=10:d=5 a.mp4"),
            ("ReadMedia", {"path": "a.mp4", "start_time": 60}),
            ("ReadMedia", {"path": "a.mp4", "start_time": 3, "end_time": 2}),
        )
        assert "from 60s, as the video ends at 5s" in result.response_bodies[1]["error"]
        assert "from 3s, as end_time is 2s" in result.response_bodies[2]["error"]

    def test_browser_screenshot_advances_the_page_clock(self):
        require_sandbox_programs("chromium")
        screenshot_call = (
            "BrowserScreenshot",
            {"url": "file:///workspace/a.html", "wait_seconds": 90, "frame_count": 2},
        )
        result = run_trial(screenshot_call, files={"a.html": CLOCK_PAGE})
        body = result.response_bodies[0]
        assert (body["title"], body["body_text"]) == ("Clock", "90")
        assert "missing is not defined" in body["script_errors"][0]
        assert [get_center_color(image) for image in result.tool_results[0].images] == [BLUE] * 2
