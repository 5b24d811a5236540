"""What the name of an encoder refers to. Nothing is loaded here, so that a recipe can plan without torch."""

import difflib
import importlib
import importlib.util
import os
import re
import sys
from dataclasses import dataclass
from functools import cache, reduce
from pathlib import Path
from types import ModuleType
from typing import Any

from fewsound.encoders.huggingface.checkpoint import CONFIG, HUB_NAME, Checkpoint
from fewsound.encoders.procedural.settings import ENCODER_DESCRIPTION, SHIPPED_ENCODER
from fewsound.errors import FewsoundError
from fewsound.hashing import fingerprint

PROCEDURAL = "procedural"
FUNCTION = re.compile(r"(?P<module>.+\.py|\w+(\.\w+)*):(?P<attribute>\w+(\.\w+)*)")
FORMS = f"{PROCEDURAL}, a folder, a Hugging Face name such as openai/whisper-base, or module:function"


@dataclass(frozen=True)
class FunctionName:
    """`module` is a module's name, or the absolute path of a .py file."""

    module: str
    attribute: str

    def __str__(self) -> str:
        return f"{self.module}:{self.attribute}"

    @property
    def short(self) -> str:
        """Without the file's folder."""
        return f"{Path(self.module).name.removesuffix('.py')}:{self.attribute}"

    @property
    def file(self) -> Path | None:
        """That of the module, once it has been imported."""
        file = self.module if self.module.endswith(".py") else getattr(sys.modules[self.module], "__file__", None)
        return Path(file) if file else None

    def imported(self) -> Any:
        """Runs the module's code. Call this only for a name that the user gave, never for one from a stored file."""
        try:
            module = _run_file(self.module) if self.module.endswith(".py") else importlib.import_module(self.module)
        except Exception as error:
            raise FewsoundError(f"cannot import the encoder {self}: {type(error).__name__}: {error}") from error
        try:
            return reduce(getattr, self.attribute.split("."), module)
        except AttributeError:
            raise FewsoundError(
                f"{self.module} has no function {self.attribute}.{_nearest(self.attribute, dir(module))}"
            ) from None


def parse_name(given: str | os.PathLike[str]) -> Path | Checkpoint | FunctionName:
    """A Path is the folder of a procedural encoder. A model on the Hub is downloaded if it is not in the cache."""
    if given == PROCEDURAL:
        return SHIPPED_ENCODER
    text = os.fspath(given)
    if not text.strip():
        raise FewsoundError(f"the name of an encoder is empty; give {FORMS}")
    path = _expanded(text)
    if os.path.isdir(path):  # noqa: PTH112  Path.is_dir raises an error for a name that is too long
        return _folder(path)
    if os.path.exists(path):  # noqa: PTH110
        advice = f"name the function in it too, as in {text}:embed" if path.suffix == ".py" else "give its folder"
        raise FewsoundError(f"the encoder {text} is a file; {advice}")
    if isinstance(given, str) and (function := FUNCTION.fullmatch(text)):
        return _function(function["module"], function["attribute"])
    # A mistyped folder is not looked up on the Hub, where anyone might own that name.
    if isinstance(given, str) and (hub := HUB_NAME.fullmatch(text)) and not Path(path.parts[0]).is_dir():
        return Checkpoint.on_hub(hub["name"], hub["revision"])
    if text.startswith("hf:") and (hub := HUB_NAME.fullmatch(text.removeprefix("hf:"))):
        return Checkpoint.on_hub(hub["name"], hub["revision"])
    beside = [str(other) for other in path.parent.iterdir() if other.is_dir()] if path.parent.is_dir() else []
    advice = f" For the model of that name on the Hugging Face Hub, give hf:{text}." if HUB_NAME.fullmatch(text) else ""
    raise FewsoundError(
        f"there is no encoder or folder {text}.{_nearest(str(path), [PROCEDURAL, *beside])}"
        f"{advice or f' Give {FORMS}.'}"
    )


def portable_name(name: str) -> str:
    """The name of the same encoder for a process in another folder."""
    if name != PROCEDURAL and name.strip() and os.path.isdir(path := _expanded(name)):  # noqa: PTH112
        return str(path.resolve())
    function = FUNCTION.fullmatch(name)
    return str(_function(function["module"], function["attribute"])) if function else name


def _expanded(text: str) -> Path:
    return Path(os.path.expanduser(text))  # noqa: PTH111  Path.expanduser raises an error for an unknown user


def _folder(folder: Path) -> Path | Checkpoint:
    if (folder / ENCODER_DESCRIPTION).is_file():
        return folder.resolve()
    if (folder / CONFIG).is_file():
        return Checkpoint.in_folder(folder)
    raise FewsoundError(
        f"{folder} is not an encoder: it has neither the {ENCODER_DESCRIPTION} of a procedural encoder, "
        f"nor the {CONFIG} of a Hugging Face model"
    )


def _function(module: str, attribute: str) -> FunctionName:
    """A module in the current folder is found although that folder is not on the path of an installed command."""
    file = _expanded(module if module.endswith(".py") else f"{module.replace('.', '/')}.py")
    if file.is_file():
        return FunctionName(str(file.resolve()), attribute)
    if module.endswith(".py"):
        raise FewsoundError(f"there is no file {module}, for the encoder {module}:{attribute}")
    return FunctionName(module, attribute)


@cache
def _run_file(file: str) -> ModuleType:
    """The file can import its neighbours, as a script can."""
    spec = importlib.util.spec_from_file_location(f"{Path(file).stem}_{fingerprint(file)[:8]}", file)
    assert spec and spec.loader
    sys.path.append(str(Path(file).parent))
    sys.modules[spec.name] = module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def _nearest(word: str, valid: list[str]) -> str:
    return "".join(f" Did you mean '{name}'?" for name in difflib.get_close_matches(word, valid, n=1))
