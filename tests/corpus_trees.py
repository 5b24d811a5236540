"""Builds trees in the layouts of the corpora that cannot be shipped."""

import shutil

from helpers import RATE, save

from fewsound import audio


def rwcp(root, classes, layout):
    """`classes` maps a name to its takes at 16 kHz. `layout` lists any of 16khz, 48khz and wav."""
    for label, takes in classes.items():
        for number, samples in enumerate(takes):
            high = audio.resample(samples, RATE, 48000)
            for form in layout:
                if form == "wav":
                    save(root / "a1" / label / f"{2 * number:03}.wav", high, 48000)
                else:
                    path = root / "RWCP/nospeech/drysrc/a1" / label / form / f"{number:03}.raw"
                    save(path, samples if form == "16khz" else high, subtype="PCM_16", endian="LITTLE")
    return root


def sphere(path, sound):
    """`sound` is samples, or a SPHERE file to copy."""
    path.parent.mkdir(parents=True, exist_ok=True)
    return shutil.copyfile(sound, path) if hasattr(sound, "suffix") else save(path, sound, format="NIST")


def rm(root, sounds, case=str.lower):
    """One training utterance for each sound, and four files that must be left out."""
    folders = ["rm1_audio1/rm1/ind_trn/adg0_4", "rm1_audio2/2_4_2/rm1/ind/dev_aug/bef0_3"]
    for number, sound in enumerate(sounds):
        sphere(root / case(f"{folders[number % 2]}/sr{number:03}.sph"), sound)
    for name in (
        f"{folders[0]}/sa1",
        f"{folders[1]}/sb01",
        "rm1_audio2/2_4_2/rm1/ind/eval/cmh1_8/st001",
        "dep_trn/x/sr001",
    ):
        sphere(root / case(f"{name}.sph"), sounds[0])
    return root


def wsj(root, sounds, flat=False, case=str.lower):
    """Even sounds go to WSJ0 and odd ones to WSJ1. Speaker 401, a missing file and the other microphone are decoys."""

    def place(disc, name):
        return root / case(name if flat else f"{'LDC93S6B' if disc < '13' else 'LDC94S13B'}/{disc}/{name}")

    lines = [[";; WSJ0", "11_2_1:wsj0/si_tr_s/401/401c0201.wv1", "11_1_1:wsj0/si_tr_s/01i/01ic9999.wv1"], [";; WSJ1"]]
    sphere(place("11-2.1", "wsj0/si_tr_s/401/401c0201.wv1"), sounds[0])
    for number, sound in enumerate(sounds):
        disc, speaker, colon = [("11-1.1", "01i", ":"), ("13-5.1", "4a0", ": ")][number % 2]
        name = f"wsj{number % 2}/si_tr_s/{speaker}/{speaker}c{number:04}"
        lines[number % 2].append(f"{disc.replace('-', '_').replace('.', '_')}{colon}{name}.wv1")
        for microphone in ("wv1", "wv2"):
            sphere(place(disc, f"{name}.{microphone}"), sound)
    indices = [
        place("11-13.1", "wsj0/doc/indices/train/tr_s_wv1.ndx"),
        place("13-34.1", "wsj1/doc/indices/si_tr_s.ndx"),
    ]
    for path, index in zip(indices, lines, strict=True):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text("\n".join(index) + "\n")
    return root
