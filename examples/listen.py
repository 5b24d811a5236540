"""Listen to a pipe with an exported model, using only onnxruntime and NumPy. See docs/onnx.md.

Usage: arecord -q -t raw -f S16_LE -c 1 -r 16000 | python listen.py model.onnx
"""

import json
import sys

import numpy as np
import onnxruntime

options = onnxruntime.SessionOptions()
options.intra_op_num_threads = 1
session = onnxruntime.InferenceSession(sys.argv[1], options)
meta = session.get_modelmeta().custom_metadata_map
labels = json.loads(meta["labels"])
rate, length, hop, lag = (
    int(meta.get(key, 0)) for key in ("sample_rate", "window_samples", "hop_samples", "lag_samples")
)


def read(samples):
    data = sys.stdin.buffer.read(2 * samples)
    return np.frombuffer(data, "<i2", len(data) // 2).astype(np.float32) / 32768


def windows():
    """For each hop: the sample at which its window begins, the samples received so far, and the model's outputs."""
    sound = read(hop if lag else length)
    received = end = len(sound)
    while len(sound):
        sound = np.pad(sound, (max(0, length - len(sound)), 0), "symmetric")[-length:]  # mirrored before the start
        outputs = session.run(None, {"waveform": sound[None]})
        yield end - length, received, {it.name: value for it, value in zip(session.get_outputs(), outputs, strict=True)}
        block = read(hop)
        received += len(block)
        if end - lag >= received:
            return
        step = hop if lag else len(block)  # events near the end need a mirror image after them
        sound, end = np.pad(np.append(sound, block), (0, step - len(block)), "symmetric"), end + step


def report(start, end, label, confidence):
    print(f"{max(0, start) / rate:.2f}\t{end / rate:.2f}\t{label}\t{confidence:.3f}", flush=True)


def alarms():
    """Sum the amounts by which windows exceed the threshold, so that one slightly odd window is no alarm."""
    threshold, needed, recovery = (float(meta[key]) for key in ("alarm_threshold", "alarm_evidence", "alarm_recovery"))
    evidence = 0
    for offset, received, out in windows():
        log_odds = out.get("alarm_log_odds", out["novelty_log_odds"])[0]
        excess = log_odds - np.log(threshold / (1 - threshold))
        evidence = np.clip(evidence + excess, 0, needed + recovery)
        if excess > 0 and evidence > needed:
            report(offset, received, "unknown", 1 / (1 + np.exp(-log_odds)))


def events():
    """Of candidates that overlap, keep the first. One that ends within the lag waits for the next hop."""
    threshold, done = float(meta["detection_threshold"]), []
    for offset, received, out in windows():
        spans, sure, due = out["spans"] + offset, out["span_confidence"], offset + length - lag
        kept = []
        for row, (start, end) in enumerate(spans):
            clear = all(min(end, b) - max(start, a) <= 0.3 * min(end - start, b - a) for a, b, _ in done + kept)
            if clear and sure[row].max() >= threshold and end > 0 and start < received:
                kept.append((start, end, row))
        done = [span for span in done if span[1] > offset]
        for start, end, row in sorted(kept):
            if min(end, received) <= due:
                done.append((start, end, row))
                report(start, min(end, received), labels[sure[row].argmax()], sure[row].max())
        if (state := out["state_confidence"][0]).max() >= threshold:
            report(due - hop, min(due, received), labels[state.argmax()], state.max())


def clips():
    """A model without a detector classifies one window after another."""
    for offset, received, out in windows():
        label = labels[out["probabilities"][0].argmax()]
        if out["novelty"][0] <= float(meta["novelty_threshold"]) and str(label).lower() != "background":
            report(offset, received, label, out["probabilities"][0].max())


if "detection" not in meta:
    sys.exit("error: this model can classify clips, but cannot listen to a stream; see docs/onnx.md")
{"alarm": alarms, "events": events, "clips": clips}[meta["detection"]]()
