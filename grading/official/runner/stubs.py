"""Stubs of the judge and of `subprocess.run`, which return known results and record pending requests."""

import hashlib
import re
import subprocess
from collections import Counter
from collections.abc import Mapping
from pathlib import Path
from types import SimpleNamespace
from typing import Any

from grading.official.protocol import GraderCommand, GraderCommandResult, JudgeRequest, JudgeResponse

MAX_COMMANDS = 2000
MAX_TITLE_LENGTH = 120
# An unnamed rubric is identified by a prefix of this length. That is long enough to distinguish rubrics,
# and short enough to end before any evidence that a grader interpolates into one.
RUBRIC_PREFIX_LENGTH = 80


class ReplayAbortedError(BaseException):
    """Aborts a replay. It does not extend Exception, because graders catch that."""


class MissingChatResponseError(ReplayAbortedError):
    """The grader made a chat request whose response is not yet known."""


class StubJudge:
    """The `judge` argument of a grader. Official graders depend on its public names and parameter names.

    It records each call in `requests`, and returns the entry of `responses` with the same item id or, if
    there is none, `default_score`. `rubric_names` maps a rubric's text to the name used in its item id.
    """

    model_id = "judge"

    def __init__(
        self, rubric_names: Mapping[str, str], responses: Mapping[str, JudgeResponse], default_score: float
    ) -> None:
        self.requests: dict[str, JudgeRequest] = {}
        self._rubric_names = rubric_names
        self._responses = responses
        self._default_response = JudgeResponse(default_score, reasoning="")
        self._request_counts_by_slug: Counter[str] = Counter()

    def evaluate(
        self, task_prompt: str, conversation: str, actions_summary: str, rubric: str
    ) -> JudgeResponse:
        """Score the agent's `conversation` and `actions_summary` against `rubric`."""
        item_id, title = self._allocate_item(rubric)
        input_texts = {"task": task_prompt, "conversation": conversation, "actions": actions_summary}
        return self._handle_request(JudgeRequest(item_id, title, "evaluate", rubric, input_texts))

    def evaluate_actions(self, task_prompt: str, artifacts: str, rubric: str) -> JudgeResponse:
        """Score `artifacts`, an excerpt of the audit log, against `rubric`."""
        item_id, title = self._allocate_item(rubric)
        input_texts = {"task": task_prompt, "audit_log": artifacts}
        return self._handle_request(JudgeRequest(item_id, title, "evaluate_actions", rubric, input_texts))

    def evaluate_visual(
        self, rubric: str, reference_images_b64: list[str], candidate_images_b64: list[str], context: str = ""
    ) -> JudgeResponse:
        """Score the agent's `candidate_images_b64` against `rubric` and `reference_images_b64`."""
        item_id, title = self._allocate_item(rubric)
        request = JudgeRequest(
            item_id,
            title,
            "evaluate_visual",
            rubric,
            input_texts={"context": context},
            reference_images=reference_images_b64,
            candidate_images=candidate_images_b64,
        )
        return self._handle_request(request)

    @property
    def client(self) -> SimpleNamespace:
        """A stub of the OpenAI client, for graders that call `client.chat.completions.create` directly."""
        completions = SimpleNamespace(create=self._create_chat_completion)
        return SimpleNamespace(chat=SimpleNamespace(completions=completions))

    def _create_chat_completion(self, messages: list[dict[str, Any]], **_: Any) -> SimpleNamespace:
        prompt = "\n\n".join(str(message["content"]) for message in messages)
        item_id, title = self._allocate_item(prompt)
        response = self._handle_request(JudgeRequest(item_id, title, "chat", prompt, messages=messages))
        if item_id not in self._responses:
            # No placeholder is usable: the grader parses the reply, and retries after a parse error.
            raise MissingChatResponseError
        reply = SimpleNamespace(content=response.reasoning)
        return SimpleNamespace(choices=[SimpleNamespace(message=reply)])

    def _handle_request(self, request: JudgeRequest) -> JudgeResponse:
        """Record `request`, and return its known response or the default response."""
        self.requests[request.item_id] = request
        return self._responses.get(request.item_id, self._default_response)

    def _allocate_item(self, rubric: str) -> tuple[str, str]:
        """Return an unused item id and a title for a request with `rubric`.

        The ids are stored in verdicts and overrides, so their format must not change.
        """
        if name := self._rubric_names.get(rubric):
            slug = name.replace("_", "-")
            title = name.replace("_", " ").capitalize()
        else:
            slug = hashlib.sha256(rubric[:RUBRIC_PREFIX_LENGTH].encode(errors="replace")).hexdigest()[:8]
            first_line = re.sub(r"^\W+", "", rubric).partition("\n")[0]
            title = first_line[:MAX_TITLE_LENGTH]
        self._request_counts_by_slug[slug] += 1
        request_count = self._request_counts_by_slug[slug]
        item_id = f"judge-{slug}" if request_count == 1 else f"judge-{slug}-{request_count}"
        return item_id, title


class StubShell:
    """Returns the known `results` of commands, and records other commands in `pending_commands`.

    Temporary file names differ between replays, so a command's files are identified by their content.
    `file_contents` contains that content, keyed by digest.
    """

    def __init__(self, results: Mapping[str, GraderCommandResult]) -> None:
        self.pending_commands: dict[str, GraderCommand] = {}
        self.file_contents: dict[str, bytes] = {}
        self._results = results
        self._digests_by_file_version: dict[tuple[Path, int, int], str] = {}

    def run_command(
        self, args: list[Any], text: bool = False, **_: Any
    ) -> "subprocess.CompletedProcess[Any]":
        """Emulate `subprocess.run`: write the command's output files and return its result.

        A command whose result is not yet known succeeds with no output.
        """
        arguments, paths_by_name = _normalize_file_arguments(args)
        file_digests = {name: self._store_file_content(path) for name, path in paths_by_name.items()}
        key = repr([arguments, file_digests])
        result = self._results.get(key)
        if result is None:
            self.pending_commands[key] = GraderCommand(key, arguments, file_digests)
            if len(self.pending_commands) > MAX_COMMANDS:
                raise ReplayAbortedError(f"the grader exceeded the limit of {MAX_COMMANDS} commands")
            result = GraderCommandResult(exit_code=0)
        for name, content in result.files.items():
            paths_by_name[name].write_bytes(content)
        stdout = result.stdout.decode(errors="replace") if text else result.stdout
        stderr = result.stderr.decode(errors="replace") if text else result.stderr
        return subprocess.CompletedProcess(args, result.exit_code, stdout, stderr)

    def _store_file_content(self, path: Path) -> str:
        """Add the content of `path` to `file_contents`, and return its digest."""
        # An output file may not exist yet. Unlike `touch`, this leaves an existing file's mtime unchanged.
        path.open("ab").close()
        file_stat = path.stat()
        file_version = (path, file_stat.st_size, file_stat.st_mtime_ns)
        if file_version not in self._digests_by_file_version:
            content = path.read_bytes()
            digest = hashlib.sha256(content).hexdigest()
            self._digests_by_file_version[file_version] = digest
            self.file_contents[digest] = content
        return self._digests_by_file_version[file_version]


def _normalize_file_arguments(raw_arguments: list[Any]) -> tuple[list[str], dict[str, Path]]:
    """Replace each path under the working directory with a name that is the same in every replay.

    Return the new arguments, and the original path of each name.
    """
    arguments = [str(argument) for argument in raw_arguments]
    paths_by_name = {}
    for index, argument in enumerate(arguments[1:], start=1):
        path = Path(argument)
        if path.is_relative_to(Path.cwd()):
            name = f"file{index}{path.suffix}"
            arguments[index] = name
            paths_by_name[name] = path
    return arguments, paths_by_name
