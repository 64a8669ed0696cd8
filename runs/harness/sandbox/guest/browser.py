"""Screenshots and renders of pages in headless Chromium, controlled through its DevTools pipe."""

import base64
import contextlib
import fcntl
import json
import os
import pkgutil
import shutil
import signal
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from .media import JPEG_QUALITY, MAX_FRAMES
from .protocol import GuestOperationError, JsonObject, OperationResult
from .workspace import require_file

CLOCK_SCRIPT = (pkgutil.get_data(__package__, "clock.js") or b"").decode()
RENDER_DIRECTORY = Path("/tmp/renders")
SCREENSHOT_WIDTH_PIXELS = 1280
SCREENSHOT_HEIGHT_PIXELS = 800
MAX_SCRIPT_ERRORS = 10
MAX_SCRIPT_ERROR_CHARACTERS = 500
READ_CHUNK_BYTES = 1 << 20
# With --remote-debugging-pipe, Chromium reads commands from and writes responses to these descriptors.
CHROMIUM_COMMAND_FD, CHROMIUM_RESPONSE_FD = 3, 4
# Chromium's own sandbox needs to create namespaces, which is not permitted inside this sandbox.
CHROMIUM_FLAGS = (
    "--headless --no-sandbox --no-zygote --disable-gpu --in-process-gpu --remote-debugging-pipe "
    "--no-first-run --no-startup-window --disable-extensions --disable-background-networking "
    "--disable-component-update --disable-breakpad --hide-scrollbars --mute-audio "
    "--allow-file-access-from-files --enable-features=NetworkServiceInProcess2 "
    "--disable-features=SpareRendererForSitePerProcess,WebUIOmniboxPopup,WebUIOmniboxAimPopup,InitialWebUI"
)


class BrowserLaunchError(Exception):
    """Chromium failed before it received the page, so the page did not cause the failure."""


class BrowserTab:
    """A DevTools client for one tab. `script_errors` lists the page's first uncaught exceptions."""

    def __init__(self, command_fd: int, response_fd: int) -> None:
        self.script_errors: list[str] = []
        self._command_pipe = os.fdopen(command_fd, "wb")
        self._response_fd = response_fd
        self._read_buffer = b""
        self._last_request_id = 0
        self._session_fields: JsonObject = {}
        self._isolated_context_id = 0
        self._is_loaded = False

    def create_page(self, width: int, height: int) -> None:
        """Open a blank page with a `width` x `height` viewport, a virtual clock and paused animations."""
        target = self._send_request("Target.createTarget", url="about:blank")
        self._session_fields = self._send_request("Target.attachToTarget", **target, flatten=True)
        self._send_request("Page.enable")
        self._send_request("Runtime.enable")
        self._send_request("Page.addScriptToEvaluateOnNewDocument", source=CLOCK_SCRIPT)
        self._send_request(
            "Emulation.setDeviceMetricsOverride",
            width=width,
            height=height,
            deviceScaleFactor=1,
            mobile=False,
        )
        self._send_request("Animation.enable")
        self._send_request("Animation.setPlaybackRate", playbackRate=0)

    def load_url(self, url: str) -> None:
        """Navigate to `url` and wait until the page has loaded."""
        navigation = self._send_request("Page.navigate", url=url)
        if navigation.get("errorText"):
            raise GuestOperationError(f"{url} did not load: {navigation['errorText']}")
        self._is_loaded = False
        isolated_world = self._send_request("Page.createIsolatedWorld", frameId=navigation["frameId"])
        self._isolated_context_id = isolated_world["executionContextId"]
        while not self._is_loaded and self.evaluate_script("document.readyState") != "complete":
            self._receive_message()

    def advance_clock(self, target_seconds: float) -> None:
        """Advance the page's virtual clock to `target_seconds` after the start of the page."""
        expression = f"__advanceClock({target_seconds * 1000})"
        self._send_request("Runtime.evaluate", expression=expression, awaitPromise=True)

    def evaluate_script(self, script: str) -> Any:
        """Return the value of `script`, or an object with an `error` if it throws.

        The script runs in an isolated world. It shares the page's DOM but not its globals, so the page cannot
        replace the functions that it calls.
        """
        response = self._send_request(
            "Runtime.evaluate",
            expression=script,
            contextId=self._isolated_context_id,
            awaitPromise=True,
            returnByValue=True,
            userGesture=True,
        )
        if "exceptionDetails" in response:
            return {"error": _format_script_error(response["exceptionDetails"])}
        return response["result"].get("value")

    def capture_screenshot(self, **options: Any) -> bytes:
        """Return an image of the viewport. `options` are the parameters of Page.captureScreenshot."""
        return base64.b64decode(self._send_request("Page.captureScreenshot", **options)["data"])

    def _send_request(self, method: str, **parameters: Any) -> JsonObject:
        """Call the DevTools `method` and return its result. Events are handled while waiting."""
        request_id = self._write_request(method, parameters)
        message = self._receive_message()
        while message.get("id") != request_id:
            message = self._receive_message()
        if "error" in message:
            raise GuestOperationError(f"The browser failed at {method}: {message['error']['message']}")
        return dict(message["result"])

    def _write_request(self, method: str, parameters: JsonObject) -> int:
        """Write a request without waiting for the response, and return its id."""
        self._last_request_id += 1
        request = {
            "id": self._last_request_id,
            "method": method,
            "params": parameters,
            **self._session_fields,
        }
        self._command_pipe.write(json.dumps(request).encode() + b"\0")
        self._command_pipe.flush()
        return self._last_request_id

    def _receive_message(self) -> JsonObject:
        """Read the next NUL-terminated message, and handle it if it is an event."""
        while b"\0" not in self._read_buffer:
            chunk = os.read(self._response_fd, READ_CHUNK_BYTES)
            if not chunk:
                raise GuestOperationError("The browser quit.")
            self._read_buffer += chunk
        encoded_message, _, self._read_buffer = self._read_buffer.partition(b"\0")
        message: JsonObject = json.loads(encoded_message)
        self._handle_event(message)
        return message

    def _handle_event(self, message: JsonObject) -> None:
        match message.get("method"):
            case "Page.loadEventFired":
                self._is_loaded = True
            case "Page.javascriptDialogOpening":
                self._write_request("Page.handleJavaScriptDialog", {"accept": True})
            case "Runtime.exceptionThrown" if len(self.script_errors) < MAX_SCRIPT_ERRORS:
                self.script_errors.append(_format_script_error(message["params"]["exceptionDetails"]))
            case "Inspector.targetCrashed":
                raise GuestOperationError("The page crashed the browser.")


def capture_page_screenshots(url: str, wait_seconds: float, frame_count: int) -> OperationResult:
    """Implement BrowserScreenshot: capture `frame_count` JPEGs, evenly spaced over `wait_seconds`.

    `url` may also be a file path.
    """
    frame_count = min(frame_count, MAX_FRAMES)
    time_offsets = [round(wait_seconds * (index + 1) / frame_count, 3) for index in range(frame_count)]
    page_url = url if urlsplit(url).scheme else require_file(url).as_uri()
    with _open_browser_tab(page_url, SCREENSHOT_WIDTH_PIXELS, SCREENSHOT_HEIGHT_PIXELS) as tab:
        images = []
        for time_offset in time_offsets:
            tab.advance_clock(time_offset)
            images.append(tab.capture_screenshot(format="jpeg", quality=JPEG_QUALITY))
        body = {
            "url": url,
            "title": tab.evaluate_script("document.title.slice(0, 500)"),
            "body_text": tab.evaluate_script("(document.body?.innerText ?? '').slice(0, 2000)"),
            "text_summary": f"{frame_count} frames of the page's first {wait_seconds:g}s.",
            "labels": [f"{url[:200]} at {time_offset:g}s" for time_offset in time_offsets],
        }
    if tab.script_errors:
        body["script_errors"] = tab.script_errors
    return OperationResult(body, images)


def render_and_save_frames(
    name: str,
    page_path: str,
    width: int,
    height: int,
    time_offsets: list[float],
    setup_script: str,
    probe_script: str,
) -> OperationResult:
    """Capture a PNG and the value of `probe_script` at each of `time_offsets`, in ascending seconds.

    Both are also written to RENDER_DIRECTORY under `name`, where verifiers can read them.
    """
    with _open_browser_tab(require_file(page_path).as_uri(), width, height) as tab:
        if setup_script:
            tab.evaluate_script(setup_script)
        images, probe_values = [], []
        for time_offset in time_offsets:
            tab.advance_clock(time_offset)
            probe_values.append(tab.evaluate_script(probe_script) if probe_script else None)
            images.append(tab.capture_screenshot(format="png", optimizeForSpeed=True))
    RENDER_DIRECTORY.mkdir(exist_ok=True)
    (RENDER_DIRECTORY / f"{name}.json").write_text(json.dumps(probe_values))
    for index, image in enumerate(images):
        (RENDER_DIRECTORY / f"{name}-{index}.png").write_bytes(image)
    return OperationResult({"probe_values": probe_values, "script_errors": tab.script_errors}, images)


@contextlib.contextmanager
def _open_browser_tab(url: str, width: int, height: int) -> Iterator[BrowserTab]:
    """Start Chromium with a temporary profile, load `url`, and kill the browser on exit."""
    profile_directory = tempfile.mkdtemp()
    browser_pid, command_fd, response_fd = _spawn_chromium(profile_directory)
    try:
        tab = BrowserTab(command_fd, response_fd)
        try:
            tab.create_page(width, height)
        except (GuestOperationError, OSError) as error:
            raise BrowserLaunchError(error) from None
        tab.load_url(url)
        yield tab
    finally:
        os.kill(browser_pid, signal.SIGKILL)
        os.waitpid(browser_pid, 0)
        shutil.rmtree(profile_directory, ignore_errors=True)


def _spawn_chromium(profile_directory: str) -> tuple[int, int, int]:
    """Start Chromium. Return its pid, and the descriptors for writing commands and reading responses."""
    command_read_fd, command_write_fd = os.pipe()
    response_read_fd, response_write_fd = os.pipe()
    # Duplicate the child's ends to 10 or above, so that the first dup2 cannot overwrite the second's source.
    child_command_fd = fcntl.fcntl(command_read_fd, fcntl.F_DUPFD_CLOEXEC, 10)
    child_response_fd = fcntl.fcntl(response_write_fd, fcntl.F_DUPFD_CLOEXEC, 10)
    file_actions = [
        (os.POSIX_SPAWN_DUP2, child_command_fd, CHROMIUM_COMMAND_FD),
        (os.POSIX_SPAWN_DUP2, child_response_fd, CHROMIUM_RESPONSE_FD),
    ]
    command = ["chromium", *CHROMIUM_FLAGS.split(), f"--user-data-dir={profile_directory}"]
    browser_pid = os.posix_spawnp("chromium", command, os.environ, file_actions=file_actions)
    for unused_fd in (command_read_fd, response_write_fd, child_command_fd, child_response_fd):
        os.close(unused_fd)
    return browser_pid, command_write_fd, response_read_fd


def _format_script_error(exception_details: JsonObject) -> str:
    description = exception_details.get("exception", {}).get("description") or exception_details["text"]
    return str(description)[:MAX_SCRIPT_ERROR_CHARACTERS]
