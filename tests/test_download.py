import random
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import pytest
from helpers import DEFAULTS, ROOT

from fewsound import FewsoundError
from fewsound.recipe.corpus import load_corpus

CONTENT = random.Random(0).randbytes(200_000)


def visible(folder):
    return [path.name for path in folder.glob("[!.]*")]


@pytest.mark.parametrize("suffix", [".zip", ".tar.gz"])
@pytest.mark.parametrize("resumes", [True, False])
def test_a_broken_download_resumes_and_is_fetched_once(server, tmp_path, suffix, resumes, capsys):
    archive = server.offer(suffix, {"top/a.bin": CONTENT})
    server.cut, server.resumes = 50_000, resumes
    with pytest.raises(FewsoundError, match="Run again to resume"):
        archive.fetch(tmp_path)
    server.cut = None
    for _ in range(2):
        assert (archive.fetch(tmp_path) / "top" / "a.bin").read_bytes() == CONTENT
    assert server.ranges == [None, "bytes=50000-"]
    assert "100%" in capsys.readouterr().err
    assert visible(tmp_path) == ["corpus"]


def test_a_whole_download_that_was_not_unpacked(server, tmp_path):
    archive = server.offer(".zip", {"a": CONTENT})
    (tmp_path / "corpus.part").write_bytes(server.body)
    assert (archive.fetch(tmp_path) / "a").read_bytes() == CONTENT


@pytest.mark.parametrize("suffix", [".zip", ".tar.gz"])
@pytest.mark.parametrize("published", [True, False])
def test_a_bit_flipped_in_transit_is_cured_by_running_again(server, tmp_path, suffix, published):
    archive = server.offer(suffix, {"a": CONTENT})
    archive = archive if published else replace(archive, md5=None)
    whole = server.body
    server.body = whole[:9000] + bytes([whole[9000] ^ 1]) + whole[9001:]
    with pytest.raises(FewsoundError, match=r"damaged .*CRC.* Run again"):
        archive.fetch(tmp_path)
    server.body = whole
    assert (archive.fetch(tmp_path) / "a").read_bytes() == CONTENT
    assert visible(tmp_path) == ["corpus"]


@pytest.mark.parametrize("suffix", [".zip", ".tar.gz"])
def test_a_changed_archive_is_downloaded_once_and_kept_for_inspection(server, tmp_path, suffix):
    current = server.offer(suffix, {"a": CONTENT})
    for _ in range(2):
        with pytest.raises(FewsoundError, match=r"MD5.*corpus\.unverified.*will not download it again"):
            replace(current, md5="0" * 32).fetch(tmp_path)
    assert len(server.ranges) == 1
    assert (tmp_path / "corpus.unverified" / "a").read_bytes() == CONTENT
    assert (current.fetch(tmp_path) / "a").exists()  # as after an upgrade that corrects the checksum


def test_the_same_damage_twice_ends_the_attempts_until_the_record_is_deleted(server, tmp_path):
    archive = server.offer(".zip", {"a": CONTENT})
    whole, server.body = server.body, b"<html>Please log in</html>"
    for message in ("Run again", "same unusable file twice", "same unusable file twice"):
        with pytest.raises(FewsoundError, match=message) as refusal:
            archive.fetch(tmp_path)
    assert len(server.ranges) == 2
    Path(str(refusal.value).partition("unless you delete ")[2]).unlink()
    server.body = whole
    assert (archive.fetch(tmp_path) / "a").read_bytes() == CONTENT


@pytest.mark.parametrize(("status", "hopeful"), [(404, False), (403, False), (429, True), (503, True)])
def test_running_again_is_advised_only_where_it_can_help(server, tmp_path, status, hopeful):
    archive, server.status = server.offer(".zip", {"a": CONTENT}), status
    with pytest.raises(FewsoundError, match=str(status)) as refusal:
        archive.fetch(tmp_path)
    assert ("Run again" in str(refusal.value)) == hopeful


def test_two_runs_share_one_download(server, tmp_path):
    archive = server.offer(".zip", {"a": CONTENT})
    with ThreadPoolExecutor(2) as pool:
        assert list(pool.map(archive.fetch, [tmp_path] * 2)) == [tmp_path / "corpus"] * 2
    assert len(server.ranges) == 1


def served_instead(server, corpus, files):
    """The corpus's own archive, with all its checks, but at the loopback server."""
    archive = load_corpus(ROOT, corpus).archive(DEFAULTS.corpora)
    return replace(archive, url=server.offer(".zip" if archive.url.endswith(".zip") else ".tar.gz", files).url)


def test_esc50_is_verified_by_its_content(corpora, server, tmp_path):
    table = (corpora / "esc50-meta" / "esc50.csv").read_bytes()
    clips = {f"top/audio/{line.partition(',')[0]}": b"RIFF" for line in table.decode().splitlines()[1:]}
    assert served_instead(server, "esc10", {"top/meta/esc50.csv": table} | clips).fetch(tmp_path).name == "esc50"
    with pytest.raises(FewsoundError, match="2,000 of its 2,000 clips are missing"):
        served_instead(server, "esc50", {"top/meta/esc50.csv": table}).fetch(tmp_path / "partial")


@pytest.mark.parametrize(
    ("corpus", "name", "message"),
    [
        ("esc50", "top/README.md", "no meta/esc50.csv"),
        ("esc50", "top/meta/esc50.csv", "SHA-256"),
        ("rwcp", "RWCP/micarray/data1/000.raw", "no dry sources"),
    ],
)
def test_other_content_is_refused(server, tmp_path, corpus, name, message):
    with pytest.raises(FewsoundError, match=message):
        served_instead(server, corpus, {name: b"other"}).fetch(tmp_path)


def test_rwcp_is_accepted_with_its_dry_sources(server, tmp_path):
    archive = served_instead(server, "rwcp", {"RWCP/nospeech/drysrc/a1/wood1/48khz/000.raw": CONTENT})
    assert archive.fetch(tmp_path) == tmp_path / "rwcp"


@pytest.mark.parametrize("suffix", [".zip", ".tar.gz"])
def test_an_archive_stays_in_its_folder(server, tmp_path, suffix):
    with pytest.raises(FewsoundError, match="outside its folder"):
        server.offer(suffix, {"../escaped": b"x"}).fetch(tmp_path)
    assert not (tmp_path / "escaped").exists()
    assert not (tmp_path / "corpus").exists()
