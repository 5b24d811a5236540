"""Stage 0: from a corpus to a Kaldi data directory under data/."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from fewsound.data import kaldi_dir
from fewsound.data.audio_cache import AudioCache
from fewsound.data.caveats import caveats, class_counts, scope
from fewsound.data.clip import MARKS, Clip, audio_digest, with_speaker_prefixes
from fewsound.data.findings import Finding, note
from fewsound.data.ingest import Ingested, ingest
from fewsound.data.leaks import refuse_leaks
from fewsound.data.source import Source
from fewsound.data.splits import tested_folds, with_folds
from fewsound.engine.job import Job, JobContext
from fewsound.engine.provenance import provenance
from fewsound.errors import FewsoundError
from fewsound.files import RECORD, read_json, write_json
from fewsound.hashing import fingerprint
from fewsound.recipe.corpus import Corpus, Listing, licence_help
from fewsound.recipe.options import Options
from fewsound.recipe.settings import CorpusSettings
from fewsound.synthesis.generator import Generator, SynthesisSettings

_EDITABLE_FIELDS = [field.name for field in fields(Clip) if field.name not in MARKS]


@dataclass(eq=False)
class Generate(Job):
    """Writes a generator's clips as class folders."""

    kind, inline = "generate/1", True

    folder: Path
    generator: Generator
    rate: int
    settings: SynthesisSettings
    seed: int

    def inputs(self) -> dict[str, Any]:
        return {"generator": self.generator.name, "rate": self.rate, "settings": self.settings, "seed": self.seed}

    def run(self, context: JobContext) -> None:
        self.generator.write(context.out, self.rate, self.settings, self.seed)


@dataclass(eq=False)
class Dataset:
    """A set of clips. It is the target of the experiment, or else pre-training data for `target`."""

    name: str
    corpus: Corpus
    given: Path | None  # where the user says that the corpus is
    options: Options
    settings: CorpusSettings
    target: Dataset | None = None
    generate: Generate | None = None
    keeps_target: bool = False  # copies of the target's clips stay, as each fold leaves out its own test clips later

    @property
    def folder(self) -> Path:
        return self.options.work / "data" / self.name

    @property
    def record(self) -> dict[str, Any]:
        return read_json(self.folder / RECORD)

    @cached_property
    def clips(self) -> list[Clip]:
        if not self.record:
            raise FewsoundError(f"{self.folder} has not been prepared: run from --stage 0")
        return kaldi_dir.read_dir(self.folder)

    @cached_property
    def digest(self) -> str:
        return audio_digest(self.clips)

    def locate(self) -> Path | None:
        """The corpus: as given, as last prepared, or as downloaded. None if it has yet to be fetched or made."""
        if self.generate:
            return self.generate.folder if self.generate.state() == "done" else None
        if self.given:
            return self.given
        if earlier := self.record.get("given"):
            return Path(earlier)
        if not self.corpus.archive:
            raise FewsoundError(licence_help(self.corpus))
        downloaded = self.options.downloads / self.corpus.archive(self.settings).name
        return downloaded if downloaded.is_dir() else None

    def listing(self, root: Path) -> Listing:
        try:
            return self.corpus.listing(root, self.settings)
        except FewsoundError as error:
            raise FewsoundError(f"{error}\n{licence_help(self.corpus)}" if self.corpus.sold else error) from None

    def folds(self) -> list[str]:
        """The folds that stage 0 will give, found without reading any audio."""
        if root := self.locate():
            return tested_folds(with_folds(self.listing(root).clips, self.corpus.test_share, self.options.seed))
        return [str(number + 1) for number in range(self.corpus.folds)]

    def prepare(self) -> None:
        """Bring the data directory up to date, and say what it holds."""
        root = self.locate()
        if root is None and self.corpus.archive:
            root = self.corpus.archive(self.settings).fetch(self.options.downloads)
        assert root is not None
        cache = AudioCache(self.folder)
        try:
            listing, source, clips, findings = self._scan(root, cache)
        finally:
            cache.save()
        given = self.given or self.record.get("given")
        if not self.target:
            findings = [note(class_counts(clips)), *findings, *caveats(clips)]
            findings += [scope(clips)] if tested_folds(clips) and not self.corpus.trusted else []
        remarks = list(map(str, findings))
        if _fingerprint(clips) != source:
            remarks.append(f"data/{self.name} has been edited, and the edits are kept; delete it to prepare it again")
        record = {"fingerprint": source, "summary": [str(listing), *remarks], "given": given and str(given)}
        changed = self._stored() != clips or bool(kaldi_dir.segments_without_end(self.folder))
        tables = self.record.get("tables")
        if changed:
            (self.folder / RECORD).unlink(missing_ok=True)
            tables = kaldi_dir.write_dir(self.folder, clips)
        if changed or not record.items() <= self.record.items():
            write_json(self.folder / RECORD, record | {"tables": tables, "seed": self.options.seed, **provenance()})
        self.clips = clips
        minutes = sum(clip.seconds for clip in clips) / 60
        print(f"{listing}; {minutes:.1f} min, from {root}", *remarks, sep="\n  ")

    def is_current(self) -> bool:
        """Whether `prepare` would leave the data directory as it is. True if the corpus has been removed."""
        if not self.record:
            return False
        root = self.locate()
        if root is None:
            return self.generate is None
        if not self.given and not root.exists():
            return True
        clips = self._scan(root, AudioCache(self.folder))[2]
        # A corpus that has merely moved leaves finished features and embeddings valid.
        ignored: dict[str, Any] = {"audio": ""} if self.options.stage > 1 else {}
        return [replace(clip, **ignored) for clip in clips] == [replace(clip, **ignored) for clip in self._stored()]

    def _stored(self) -> list[Clip]:
        """The clips in the data directory; none if one of its tables has gone."""
        tables = self.record.get("tables")
        if not tables or not all((self.folder / name).exists() for name in tables):
            return []
        try:
            return kaldi_dir.read_dir(self.folder)
        except FewsoundError as error:
            raise FewsoundError(f"{error}\nCorrect it, or delete {self.folder} and run from --stage 0") from None

    def _scan(self, root: Path, cache: AudioCache) -> tuple[Listing, str, list[Clip], list[Finding]]:
        """The corpus's listing and fingerprint, the clips that the data directory should hold, and what was left out.

        If the user has edited the data directory, its clips are used instead, so that a corrected label is kept.
        """
        listing = self.listing(root)
        clips, findings = self._ingest(listing.clips, cache)
        source, stored = _fingerprint(clips), self._stored()
        if stored and stored != clips and _fingerprint(stored) != self.record["fingerprint"]:
            if self.record["fingerprint"] not in (source, self._earlier_fingerprint(listing, clips)):
                raise FewsoundError(
                    f"{self.folder} has been edited, and since then the corpus, its place or --seed has changed. "
                    "Make the same corrections in the corpus, then delete that folder and run from --stage 0"
                )
            clips, edit_findings = self._ingest(stored, cache)
            findings = list(dict.fromkeys([*findings, *edit_findings]))
        if not (self.target or self.corpus.trusted or self.options.allow_leaks):
            refuse_leaks(clips)
        return listing, source, clips, findings

    def _earlier_fingerprint(self, listing: Listing, clips: Sequence[Clip]) -> str:
        """The fingerprint that releases up to 0.3 recorded, whose folds did not keep recordings together."""
        if any(clip.fold for clip in listing.clips) or self.target:
            return _fingerprint(clips)
        unsplit = [replace(clip, fold="", source="", series="") for clip in clips]
        return _fingerprint(with_folds(unsplit, self.corpus.test_share, self.options.seed))

    def _ingest(self, listed: Sequence[Clip], cache: AudioCache) -> tuple[list[Clip], list[Finding]]:
        """Measure and split the clips. All folds share the pre-training, so it may use no clip of the target."""
        target = self.target
        ingested: Ingested[None] = ingest(
            Source(listed, cache.audio, cut_long=target is not None),
            skip_bad=self.options.skip_bad,
            trusted=self.corpus.trusted or self.keeps_target,
            reference=target.clips if target else None,
            cache=cache,
        )
        clips, findings = ingested.clips, ingested.findings
        if target is None:
            return with_speaker_prefixes(with_folds(clips, self.corpus.test_share, self.options.seed)), findings
        if self.generate:
            return clips, findings
        if self.keeps_target:
            return with_speaker_prefixes(clips), findings
        target_audio, copies = AudioCache(target.folder).audio, set(ingested.screening.in_reference)
        files = {target_audio[c.audio][1] if c.audio in target_audio else c.digest for c in target.clips}
        kept = [clip for clip in clips if cache.audio[clip.audio][1] not in files and clip.id not in copies]
        if not kept:
            raise FewsoundError(f"{self.name} holds only the clips to be tested; use --pretrain self instead")
        if len(kept) < len(clips):
            findings.append(note(f"Left out {len(clips) - len(kept)} that are in the target corpus"))
        return with_speaker_prefixes(kept), findings


def _fingerprint(clips: Sequence[Clip]) -> str:
    """A fingerprint of the fields that a user may edit."""
    return fingerprint([{name: getattr(clip, name) for name in _EDITABLE_FIELDS} for clip in clips])
