"""The values of --model, and which of them a command line asks for."""

from collections import defaultdict
from collections.abc import Sequence

from fewsound.errors import FewsoundError, suggest
from fewsound.methods.base import Method
from fewsound.methods.cnn.method import CnnMethod
from fewsound.methods.dbn.method import DnnMethod
from fewsound.methods.envnet.method import EnvNetMethod
from fewsound.methods.settings import MethodOptions
from fewsound.recipe.options import Options

# Without --model, a source goes to the first of these that takes it.
METHODS: dict[str, type[Method]] = {
    "cnn": CnnMethod,
    "dnn": DnnMethod,
    "envnet2": EnvNetMethod,
    "se-envnet2": EnvNetMethod,
}


def requested_methods(options: Options, method_options: MethodOptions, default: Sequence[str]) -> dict[str, list[str]]:
    """The words of --pretrain for each method to run. An empty list stands for the method's default sources."""
    requests = defaultdict(list)
    if options.pretrain and not options.model:
        for source in options.pretrain:
            takers = (name for name, kind in METHODS.items() if not kind.valid_sources or source in kind.valid_sources)
            requests[next(takers)].append(source)
    else:
        implied = [name for name, kind in METHODS.items() if kind.implied_by(method_options)]
        for name in options.model or implied or default:
            if name not in METHODS:
                raise FewsoundError(f"--model: unknown model '{name}'. {suggest(name, METHODS)}")
            requests[name] = list(options.pretrain)
    for unused in set(METHODS.values()) - {METHODS[name] for name in requests}:
        unused.refuse_options(method_options)
    return dict(requests)
