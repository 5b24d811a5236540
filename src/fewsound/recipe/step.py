"""The command line of the scripts in steps/, which run alone or under run.sh."""

import argparse
import os
import sys
from collections.abc import Callable, Collection
from contextlib import nullcontext
from pathlib import Path
from typing import Any

from fewsound.engine.queue import Queue
from fewsound.engine.run_lock import end_with_parent, interrupt_on_termination, locked
from fewsound.program import Parser, program
from fewsound.recipe.checks import preflight
from fewsound.recipe.options import Options, as_typed
from fewsound.recipe.plan import Plan

RUN_PID = "FEWSOUND_RUN"  # run.sh sets this to its process id once it has checked the options and holds the lock
EPILOG = "Give every step of an experiment the same options. A quoted list runs every combination. See docs/recipes.md."


def parse_options(description: str | None, **fixed: Any) -> Options:
    """The options on the running script's command line. Those in `fixed` are not offered."""
    fixed["root"] = Path(sys.argv[0]).resolve().parents[1]
    given = vars(_parser(description, fixed).parse_args())
    given |= {"encoder": " ".join(given["encoder"])} if "encoder" in given else {}
    return Options.parse({"cmd": os.environ.get("train_cmd") or "local"} | given | fixed, "options")  # noqa: SIM112


def _parser(description: str | None, omitted: Collection[str]) -> Parser:
    parser = Parser(description=description, epilog=EPILOG, argument_default=argparse.SUPPRESS, allow_abbrev=False)
    for name, field in Options.model_fields.items():
        if name not in omitted:
            flag: dict[str, Any] = {"nargs": "?", "const": True, "metavar": "true|false"}
            default = as_typed(field.default) if isinstance(field.default, tuple) else field.default
            text = f"{field.description} ({default})" if default else field.description
            manner = flag if field.annotation is bool else {"action": "append"} if name == "encoder" else {}
            parser.add_argument(f"--{name.replace('_', '-')}", help=text, **manner)
    return parser


def main(number: int, stage: Callable[[Plan], None], description: str | None) -> None:
    """Run one stage. A script that was started alone makes the checks and takes the lock, as run.sh would have."""
    with program():
        interrupt_on_termination()
        if run_pid := os.environ.get(RUN_PID):
            end_with_parent(int(run_pid))
            options = parse_options(description)
        else:
            options = parse_options(description, stage=number, stop_stage=number)
            preflight(Plan(options))
            if options.dry_run:
                return
        plan = Plan(options)
        with nullcontext() if run_pid else locked(plan.exp):
            Queue.close_abandoned(plan.exp / "log")
            stage(plan)
