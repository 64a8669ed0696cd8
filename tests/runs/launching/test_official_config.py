"""Conversion of the official harness's config files to a RunConfig."""

import pytest

from runs.launching.official_config import OPENROUTER_BASE_URL, load_official_config
from runs.llm.endpoint import Endpoint
from tasks_app.loaders.yaml_parsing import TaskFileError
from tests.support.official_checkout import require_official_checkout

CONFIG_YAML = """\
model:
  api_key: ${LAB_API_KEY}
  base_url: ${LAB_URL}
  model_id: lab/big
  context_window: 1000
  temperature: null
  reasoning_effort: high
  extra_body: {top_k: 5}
judge:
  api_key: ${OPENROUTER_API_KEY}
  model_id: lab/wise
user_agent_model:
  model_id: lab/chatty
sandbox: {enabled: true}
"""


@pytest.fixture
def load_config(tmp_path, monkeypatch):
    """A function that loads CONFIG_YAML with `old_text` replaced by `new_text`."""
    monkeypatch.setenv("LAB_URL", "http://lab.example/v1")

    def write_and_load_config(old_text="", new_text=""):
        (tmp_path / "config.yaml").write_text(CONFIG_YAML.replace(old_text, new_text))
        return load_official_config(tmp_path / "config.yaml")

    return write_and_load_config


def test_model_sections_are_converted_to_endpoints(load_config):
    config = load_config()
    extra_fields = {"top_k": 5, "reasoning_effort": "high"}
    assert config.agent == Endpoint(
        "lab/big", "http://lab.example/v1", "LAB_API_KEY", None, extra=extra_fields
    )
    assert config.judge == Endpoint("lab/wise", OPENROUTER_BASE_URL, "OPENROUTER_API_KEY")
    assert config.user == Endpoint("lab/chatty", OPENROUTER_BASE_URL, "OPENROUTER_API_KEY", 0.7)
    assert load_config("model_id: lab/wise", "enabled: false").judge is None


def test_simulated_user_at_another_base_url_does_not_inherit_the_judge_key(load_config):
    assert load_config("model_id: lab/chatty", "base_url: http://other.example/v1").user.key_variable == ""


@pytest.mark.parametrize(
    ("old_text", "new_text", "message_pattern"),
    [
        ("${LAB_API_KEY}", "sk-secret", r"line 2: .*never stored.*api_key: \$\{MODEL_API_KEY}"),
        ("  base_url:", "  baseurl:", "line 3: .*did you mean `base_url`"),
        ("  model_id: lab/big", "  model: lab/big", "line 4: .*unknown field `model`"),
        ("judge:", "jugde:", "line 9: .*did you mean `judge`"),
        ("model_id: lab/wise", "temperature: 1", "line 11: .*unknown field `temperature`"),
        ("{enabled: true}", "{enabeld: true}", "line 14: .*did you mean `enabled`"),
        ("  base_url: ${LAB_URL}\n", "", "line 2: .*LAB_API_KEY would be sent to the default"),
        ("OPENROUTER_API_KEY", "JUDGE_API_KEY", "line 10: .*JUDGE_API_KEY would be sent to the default"),
        ("LAB_API_KEY", "LAB_TOKEN", "end in _API_KEY"),
        ("LAB_URL", "NOWHERE_URL", "line 3: .*NOWHERE_URL is not set"),
        ("context_window: 1000", "system_prompt_prefix: Be good", "--system-prompt FILE"),
    ],
)
def test_invalid_config_raises_an_error_that_omits_the_api_key(
    load_config, old_text, new_text, message_pattern
):
    with pytest.raises(TaskFileError, match=message_pattern) as error_info:
        load_config(old_text, new_text)
    assert "sk-secret" not in str(error_info.value)


@pytest.mark.parametrize("name", ["general", "multimodal", "user_agent"])
def test_config_of_the_official_checkout_loads(name):
    config = load_official_config(require_official_checkout() / f"config_{name}.yaml")
    assert (config.agent.base_url, config.judge.key_variable) == (OPENROUTER_BASE_URL, "OPENROUTER_API_KEY")
