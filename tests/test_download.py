import random

import pytest

from fewsound import FewsoundError

CONTENT = random.Random(0).randbytes(200_000)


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
    assert [path.name for path in tmp_path.iterdir()] == ["corpus"]


def test_a_whole_download_that_was_not_unpacked(server, tmp_path):
    archive = server.offer(".zip", {"a": CONTENT})
    (tmp_path / "corpus.part").write_bytes(server.body)
    assert (archive.fetch(tmp_path) / "a").read_bytes() == CONTENT


def test_a_wrong_checksum_is_refused_and_the_next_try_starts_afresh(server, tmp_path):
    archive = server.offer(".zip", {"a": CONTENT})
    whole, server.body = server.body, server.body[::-1]
    with pytest.raises(FewsoundError, match="MD5"):
        archive.fetch(tmp_path)
    server.body = whole
    assert (archive.fetch(tmp_path) / "a").read_bytes() == CONTENT


@pytest.mark.parametrize("suffix", [".zip", ".tar.gz"])
def test_an_archive_stays_in_its_folder(server, tmp_path, suffix):
    with pytest.raises(FewsoundError, match="outside its folder"):
        server.offer(suffix, {"../escaped": b"x"}).fetch(tmp_path)
    assert not (tmp_path / "escaped").exists()
    assert not (tmp_path / "corpus").exists()
