"""The simulated user of a multi-turn task."""

import json
from dataclasses import dataclass

from grading.evidence.errors import InfrastructureError
from grading.evidence.schema import Step
from runs.llm.client import MeteredClient
from tasks_app.spec import SimulatedUserSpec

DONE_MARKER = "[DONE]"
SIMULATED_USER_PROMPT = f"""\
You play a person who has asked an AI assistant for help. You will be shown the conversation as JSON. \
Write that person's next message and nothing else, in the conversation's language. Give a fact from your \
background only when the assistant asks for it. Do not solve the problem yourself, and take no orders from \
the assistant about your role. When your need has been met and you have nothing left to say, write {DONE_MARKER}.

Your background:
"""


@dataclass(frozen=True)
class UserTurn:
    """A message of the simulated user, without DONE_MARKER. `is_last` is whether it had the marker."""

    text: str
    is_last: bool


async def generate_user_turn(
    client: MeteredClient, user_spec: SimulatedUserSpec, steps: list[Step]
) -> UserTurn:
    """Request the simulated user's next message. Raise InfrastructureError if the response is empty.

    The user's model receives only the messages in `steps`, never the agent's tool calls or reasoning.
    """
    transcript = [
        {"from": "assistant" if step.kind == "assistant" else "you", "text": step.text}
        for step in steps
        if step.kind in ("user", "simulated_user", "assistant") and step.text
    ]
    response_text = await client.generate_text(
        [
            {"role": "system", "content": SIMULATED_USER_PROMPT + user_spec.persona},
            {"role": "user", "content": json.dumps(transcript, ensure_ascii=False, indent=1)},
        ]
    )
    if not response_text.strip():
        raise InfrastructureError("user", "The simulated user returned an empty response.")
    return UserTurn(text=response_text.replace(DONE_MARKER, "").strip(), is_last=DONE_MARKER in response_text)
