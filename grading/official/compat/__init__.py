"""An independent implementation of the 16 names that official graders import from `claw_eval`.

The graders depend on the public names and keyword parameters in this package, and on
`_get_final_assistant_text`, `_get_all_assistant_text` and `_split_phases`. Text that is built here for a judge
is part of the cache key of stored judge responses. None of these may change.
"""

import sys
from collections.abc import Callable
from types import ModuleType

from grading.official import grader_types
from grading.official.compat import answers, base, dialogue, officeqa, snapshots


def install_modules(load_peer_grader: Callable[[str], type]) -> None:
    """Register the `claw_eval` modules in `sys.modules`. Only the grader process calls this.

    Each class and function, including `load_peer_grader`, is exported under its `__name__`.
    """
    exports_by_module: dict[str, list[Callable[..., object]]] = {
        "claw_eval": [],
        "claw_eval.graders": [],
        "claw_eval.graders.base": [base.AbstractGrader, load_peer_grader],
        "claw_eval.graders.image_qa_oracle": [answers.ImageQAOracleMixin],
        "claw_eval.graders.multimodal_common": [snapshots.MultimodalGraderMixin],
        "claw_eval.graders.officeqa_reward": [officeqa.score_answer, officeqa.extract_final_answer],
        "claw_eval.graders.pinbench_common": [answers.PinbenchAdaptedGrader],
        "claw_eval.graders.user_agent_clarify_base": [dialogue.UserAgentClarifyGraderBase],
        "claw_eval.graders.visual_grader": [snapshots.VisualGraderMixin],
        "claw_eval.graders.webpage_grader": [
            snapshots.DynamicWebpageGrader,
            snapshots.ImageReproductionGrader,
        ],
        "claw_eval.models": [],
        "claw_eval.models.task": [grader_types.TaskDefinition],
        "claw_eval.models.trace": [
            grader_types.DimensionScores,
            grader_types.MediaLoad,
            grader_types.ToolDispatch,
            grader_types.TraceMessage,
        ],
    }
    for module_name, exports in exports_by_module.items():
        module = ModuleType(module_name)
        module.__path__ = []  # Makes the module a package.
        for export in exports:
            setattr(module, export.__name__, export)
        sys.modules[module_name] = module
