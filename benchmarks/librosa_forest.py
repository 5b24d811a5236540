"""The usual quick classifier, as a peer for `fewsound train`. Usage: librosa_forest.py CLASS_FOLDERS THREADS"""

import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import librosa
import numpy as np
from numpy.typing import NDArray
from sklearn.ensemble import RandomForestClassifier
from threadpoolctl import threadpool_limits


def describe(path: Path) -> NDArray[np.float32]:
    samples, rate = librosa.load(path)
    cepstra = librosa.feature.mfcc(y=samples, sr=rate)
    both = np.concatenate([cepstra, librosa.feature.delta(cepstra)])
    return np.concatenate([both.mean(1), both.std(1)])


if __name__ == "__main__":
    threads = int(sys.argv[2])
    paths = sorted(path for path in Path(sys.argv[1]).glob("*/*") if path.suffix in (".ogg", ".wav", ".flac"))
    first = describe(paths[0])  # librosa imports its parts on first use
    with threadpool_limits(1), ThreadPoolExecutor(threads) as pool:
        features = [first, *pool.map(describe, paths[1:])]
    RandomForestClassifier(200, n_jobs=threads).fit(features, [path.parent.name for path in paths])
