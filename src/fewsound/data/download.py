"""Downloading open corpora, with progress, resume and verification."""

import hashlib
import shutil
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import IO

from fewsound.errors import FewsoundError
from fewsound.files import read_text, write_text
from fewsound.hashing import fingerprint

_OWN_COPY = "unpack a copy from another source and point --corpus or --speech to it"
_TEMPORARY_REFUSALS = (408, 425, 429)  # the HTTP client errors that waiting can cure
_NOTHING_LEFT = 416


def file_checksum(path: Path, algorithm: str) -> str:
    """The hexadecimal digest of a file, as md5sum or sha256sum prints it."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, algorithm).hexdigest()


@dataclass(frozen=True)
class Archive:
    """A .zip or .tar.gz file on the web, to be unpacked into a folder called `name`.

    `md5` is the publisher's checksum of the archive, or None if there is none or the archive's bytes may change.
    `check` is given the unpacked folder, and returns what is wrong with its content, or None.
    """

    name: str
    url: str
    md5: str | None = None
    check: Callable[[Path], str | None] | None = None

    def fetch(self, downloads: Path) -> Path:
        """Return the unpacked folder, downloading it first unless it is there.

        A failure that another download cannot cure is recorded beside the folder, and later calls repeat its
        message without downloading, until the record is deleted or the URL or checksum changes.
        """
        from filelock import FileLock

        folder = downloads / self.name
        if folder.is_dir():
            return folder
        downloads.mkdir(parents=True, exist_ok=True)
        with FileLock(downloads / f".{self.name}.lock"):  # ESC-10 and ESC-50, for one, share an archive
            if not folder.is_dir():
                self._install(folder)
        return folder

    def _install(self, folder: Path) -> None:
        packed, unpacked = folder.with_name(f"{self.name}.part"), folder.with_name(f"{self.name}.unverified")
        attempt = f"{self.name}.{fingerprint(self.url, self.md5)[:8]}"
        failed, damaged = folder.with_name(f"{attempt}.failed"), folder.with_name(f"{attempt}.damaged")

        def give_up(reason: str) -> FewsoundError:
            write_text(failed, reason)
            packed.unlink()
            return _final_error(failed)

        if failed.exists():
            raise _final_error(failed)
        print(f"downloading {self.url} to {folder}", flush=True)
        self._download(packed)
        md5 = file_checksum(packed, "md5")
        if damage := self._unpack(packed, unpacked):
            shutil.rmtree(unpacked)
            if damaged.exists() and read_text(damaged) == md5:
                raise give_up(f"{self.url} gave the same unusable file twice ({damage}); {_OWN_COPY}")
            write_text(damaged, md5)
            packed.unlink()
            raise FewsoundError(f"the download of {self.url} is damaged ({damage}). Run again to download it afresh")
        damaged.unlink(missing_ok=True)
        # The archive's own CRCs hold, so whatever differs from here on is what the server has.
        if difference := self._difference(md5, unpacked):
            raise give_up(
                f"{self.url} arrived whole, but is not the expected corpus: {difference}. "
                f"It is unpacked in {unpacked}. Point --corpus or --speech there if you trust it, or {_OWN_COPY}"
            )
        unpacked.rename(folder)
        packed.unlink()

    def _difference(self, md5: str, unpacked: Path) -> str | None:
        if self.md5 not in (None, md5):
            return f"its MD5 checksum is {md5}, not {self.md5}"
        return self.check(unpacked) if self.check else None

    def _download(self, packed: Path) -> None:
        from http.client import HTTPException
        from urllib.error import HTTPError
        from urllib.request import Request, urlopen

        from tqdm import tqdm

        have = packed.stat().st_size if packed.exists() else 0
        request = Request(self.url, headers={"Range": f"bytes={have}-"} if have else {})
        try:
            with urlopen(request, timeout=60) as reply:
                have = have if reply.status == 206 else 0
                total = None if reply.length is None else have + reply.length
                bar = tqdm(desc=self.name, total=total, initial=have, unit="B", unit_scale=True)
                with bar, packed.open("ab" if have else "wb") as file:
                    while block := reply.read1(1 << 20):
                        bar.update(file.write(block))
                if reply.length:
                    raise ConnectionError("the connection closed early")
        except (OSError, HTTPException) as error:
            status = error.code if isinstance(error, HTTPError) else 0
            if status == _NOTHING_LEFT and have:
                return
            refused = 400 <= status < 500 and status not in _TEMPORARY_REFUSALS
            advice = "The server does not offer it;" if refused else "Run again to resume, or"
            raise FewsoundError(f"cannot download {self.url}: {error}. {advice} {_OWN_COPY}") from None

    def _unpack(self, packed: Path, folder: Path) -> str | None:
        """Unpack into a fresh `folder`, and return what makes the archive unusable, if anything."""
        import gzip
        import tarfile
        import zipfile
        import zlib

        def members() -> Iterator[tuple[str, IO[bytes] | None]]:
            if self.url.endswith(".zip"):
                with zipfile.ZipFile(packed) as zipped:
                    yield from ((m.filename, zipped.open(m)) for m in zipped.infolist() if not m.is_dir())
            else:
                with gzip.open(packed) as stream, tarfile.open(fileobj=stream, mode="r:") as tar:
                    yield from ((m.name, tar.extractfile(m)) for m in tar if m.isfile())
                    while stream.read(1 << 20):  # gzip's CRC is at the very end, where tarfile never reads
                        pass

        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir()
        try:
            for name, content in members():
                path = (folder / name).resolve()
                if content is None or not path.is_relative_to(folder.resolve()):
                    return f"it holds '{name}', which would lie outside its folder"
                path.parent.mkdir(parents=True, exist_ok=True)
                with content, path.open("wb") as file:
                    shutil.copyfileobj(content, file)
        except (tarfile.TarError, zipfile.BadZipFile, gzip.BadGzipFile, zlib.error, EOFError) as error:
            return str(error)
        return None


def _final_error(record: Path) -> FewsoundError:
    return FewsoundError(f"{read_text(record)}. Running again will not download it again, unless you delete {record}")
