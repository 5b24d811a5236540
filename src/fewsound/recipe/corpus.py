"""What a script in local/ says about its corpus."""

import importlib
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from fewsound.data.clip import Clip
from fewsound.data.download import Archive
from fewsound.data.ingest import ingest
from fewsound.data.kaldi_dir import write_dir
from fewsound.data.source import Source
from fewsound.data.splits import with_folds
from fewsound.errors import FewsoundError
from fewsound.program import Parser, program
from fewsound.recipe.settings import CorpusSettings, Settings


@dataclass(frozen=True)
class Listing:
    """The clips found in a copy of a corpus, and how many a whole copy has."""

    title: str
    clips: Sequence[Clip]
    expected: int | None = None
    note: str = ""

    def __str__(self) -> str:
        found = f"{self.title}: found {len(self.clips):,} clips"
        if self.expected is not None:
            found += f" of {self.expected:,} expected" + (
                " (a partial copy)" if len(self.clips) < self.expected else ""
            )
        return found + (f"; {self.note}" if self.note else "")


@dataclass(frozen=True)
class Corpus:
    """An open corpus has an `archive`; for a licensed one, `sold` says where to buy it.

    A labelled corpus gives its clips folds, or names the `test_share` of a seeded split; with neither, it gets five.
    """

    name: str
    layout: str  # what is looked for, for the message when nothing is found
    find: Callable[[Path, CorpusSettings], Listing]
    archive: Callable[[CorpusSettings], Archive] | None = None
    sold: str = ""
    test_share: float | None = None
    folds: int = 5  # how many a dry run assumes before the corpus is there
    trusted: bool = False  # published or generated: its folds are kept, and it is not searched for re-encoded copies

    def listing(self, root: Path, settings: CorpusSettings) -> Listing:
        if not root.exists():
            raise FewsoundError(f"{root} does not exist")
        listing = self.find(root, settings)
        if not listing.clips:
            raise FewsoundError(f"no clips for {listing.title} under {root}: looked for {self.layout}")
        return listing

    def main(self) -> None:
        """Run a preparation script on its own."""
        parser = Parser(description=f"Make a Kaldi data directory from {self.layout}.")
        parser.add_argument("corpus", type=Path)
        parser.add_argument("data_dir", type=Path)
        parser.add_argument("--config", type=Path, help="YAML whose 'corpora' settings replace those in conf/")
        parser.add_argument("--seed", type=int, default=0, help="seed of the split, for a corpus without folds")
        arguments = parser.parse_args()
        with program():
            settings = Settings.load(Path(sys.argv[0]).resolve().parents[1], self.name, arguments.config)
            listing = self.listing(arguments.corpus.resolve(), settings.corpora)
            clips = ingest(Source(listing.clips), trusted=True).clips
            write_dir(
                arguments.data_dir, with_folds(clips, self.test_share, arguments.seed) if clips[0].label else clips
            )
            print(listing)


def load_corpus(root: Path, name: str) -> Corpus:
    """The scripts are imported as they would import each other when run from local/."""
    if str(root / "local") not in sys.path:
        sys.path.append(str(root / "local"))
    if not (root / "local" / f"prepare_{name}.py").exists():
        raise FewsoundError(f"there is no recipe '{name}': local/prepare_{name}.py is missing")
    return importlib.import_module(f"prepare_{name}").CORPUS


def licence_help(corpus: Corpus) -> str:
    return (
        f"{corpus.name.upper()} is licensed and cannot be downloaded. Get it from {corpus.sold}, and point to it with "
        f"--speech DIR or {corpus.name.upper()}_ROOT. The free alternative is --pretrain librispeech."
    )
