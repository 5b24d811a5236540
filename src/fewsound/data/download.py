"""Fetching open corpora, with progress, resume and a checksum."""

import hashlib
import shutil
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import IO

from fewsound.errors import FewsoundError


@dataclass(frozen=True)
class Archive:
    """A .zip or .tar.gz file, to be unpacked into a folder called `name`. `md5` is None if none is published."""

    name: str
    url: str
    md5: str | None

    def fetch(self, downloads: Path) -> Path:
        """The unpacked folder, downloaded first unless it is there."""
        folder = downloads / self.name
        if folder.is_dir():
            return folder
        downloads.mkdir(parents=True, exist_ok=True)
        packed, unpacking = downloads / f"{self.name}.part", downloads / f"{self.name}.unpacking"
        print(f"downloading {self.url} to {folder}" + ("" if self.md5 else " (no checksum is published)"), flush=True)
        self._download(packed)
        self._verify(packed)
        shutil.rmtree(unpacking, ignore_errors=True)
        self._unpack(packed, unpacking)
        unpacking.rename(folder)
        packed.unlink()
        return folder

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
            if not (isinstance(error, HTTPError) and error.code == 416):  # 416: nothing is left to fetch
                raise FewsoundError(
                    f"cannot download {self.url}: {error}. Run again to resume, "
                    "or unpack a copy yourself and point --corpus or --speech to it"
                ) from None

    def _verify(self, packed: Path) -> None:
        with packed.open("rb") as file:
            found = hashlib.file_digest(file, "md5").hexdigest()
        if self.md5 not in (None, found):
            rejected = packed.replace(packed.with_suffix(".rejected"))
            raise FewsoundError(
                f"{self.url} has the MD5 checksum {found}, not {self.md5}. Run again to download it afresh. "
                f"If its publisher has changed it, unpack {rejected} and point --corpus or --speech to the result"
            )

    def _unpack(self, packed: Path, folder: Path) -> None:
        import tarfile
        import zipfile

        def members() -> Iterator[tuple[str, IO[bytes] | None]]:
            if self.url.endswith(".zip"):
                with zipfile.ZipFile(packed) as zipped:
                    yield from ((m.filename, zipped.open(m)) for m in zipped.infolist() if not m.is_dir())
            else:
                with tarfile.open(packed) as tar:
                    yield from ((m.name, tar.extractfile(m)) for m in tar if m.isfile())

        folder.mkdir()
        try:
            for name, content in members():
                path = (folder / name).resolve()
                if content is None or not path.is_relative_to(folder.resolve()):
                    raise FewsoundError(f"{self.url} holds '{name}', which would lie outside its folder")
                path.parent.mkdir(parents=True, exist_ok=True)
                with content, path.open("wb") as file:
                    shutil.copyfileobj(content, file)
        except (tarfile.TarError, zipfile.BadZipFile, EOFError) as error:
            packed.unlink()
            raise FewsoundError(f"{self.url} is damaged ({error}); run again to download it afresh") from None
