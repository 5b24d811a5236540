import numpy as np, torch
from fewsound.detection.examples import runs
from fewsound.detection.segments import pooled
from fewsound.detection.knobs import k
from fewsound.heads.frames import ANY, ONSET


def pieces(p, shortest):
    out = []
    onset = p[:, ONSET]
    for a, b in runs(p[:, ANY] > k("low", .35)):
        if p[a:b, ANY].max() < k("high", .5): continue
        cuts = [a]
        for c, d in runs(onset[a:b] > k("ons", .3)):
            t = a + c + int(onset[a + c: a + d].argmax())
            if t - cuts[-1] >= shortest and b - t >= shortest: cuts.append(t)
        out += list(zip(cuts, [*cuts[1:], b]))
    return out


def decode(head, stages, energy, p, con):
    """offline prototype"""
    C = p.shape[1] - 2
    P = pieces(p, max(2, .4 * np.exp(head.mu.min())))
    longest = min(500, np.exp(head.mu + 3 * head.sd).max()); G = head.gap.max()
    cand = {}
    for i, (a, b) in enumerate(P):
        gap = 0; act = b - a
        cand[a, b] = (0, act)
        for j in range(i + 1, len(P)):
            gap = max(gap, P[j][0] - P[j - 1][1]); act += P[j][1] - P[j][0]
            if gap > G or P[j][1] - a > longest: break
            cand[a, P[j][1]] = (gap, act)
    if k("cls", 1):
      for c in range(C):
        for a, b in runs(p[:, 2 + c] > .5, int(head.gap[c])):
            if .4 * np.exp(head.mu[c]) < b - a < longest: cand.setdefault((a, b), (0, b - a))
    if not cand: return []
    spans = sorted(cand)
    Z = []; X = []
    for n in range(0, len(spans), 32):
        part = spans[n:n + 32]
        lo = part[0][0] // 16 * 16; hi = lo + -(-(max(b for _, b in part) - lo + 16) // 64) * 64; hi = min(hi, len(energy))
        Z.append(head.segments(V := pooled([s[lo * len(s) // len(energy): hi * len(s) // len(energy)] for s in stages], energy[lo:hi], [(a - lo, b - lo) for a, b in part])))
        if k("dump", 0):
            sg = head.segments; R = sg.placed(V); KK = R @ sg.rows.T
            X.append(torch.stack([sg.score(R), R @ sg.means.T, torch.stack([KK[:, sg.l == c].topk(3, 1).values.mean(1) for c in range(C)], 1)], 2))
    Z = torch.cat(Z).numpy(); X = torch.cat(X).numpy() if X else None
    S = np.array(spans); n = S[:, 1] - S[:, 0]; gap, act = np.array([cand[s] for s in spans]).T
    cum = np.vstack([np.zeros(p.shape[1]), p.cumsum(0)]); mean = (cum[S[:, 1]] - cum[S[:, 0]]) / n[:, None]
    z = (np.log(n)[:, None] - head.mu) / head.sd
    m = mean[:, 2:].clip(.02, .98)
    Z = Z - k("dur", 1) * (np.abs(z) - 1.5).clip(min=0) ** 1.5 - 3 * (gap[:, None] > head.gap) + k("fp", .3) * np.log(m / (1 - m)) + k("bias", 0)
    E = np.exp(Z.clip(-30, 30))
    co = m > k("co", .6)
    rivals = E.sum(1, keepdims=True) - E - co * ((E * co).sum(1, keepdims=True) - E)
    conf = E / (1 + E + rivals.clip(min=0) * k("riv", 1))
    value = conf * (act[:, None] ** k("alpha", .5))
    chosen = []
    I, Cc = np.nonzero(conf > .01)
    for o in np.argsort(-value[I, Cc], kind="stable"):
        i, c = I[o], Cc[o]; a, b = spans[i]
        for x, y, d, *_ in chosen:
            lo, hi = max(a, x), min(b, y)
            if hi - lo > .3 * min(b - a, y - x) and (c == d or ((cum[hi] - cum[lo])[[2 + c, 2 + d]] / (hi - lo)).min() < k("co2", .4)): break
        else:
            chosen.append((a, b, c, float(conf[i, c]), None if X is None else dict(a=a, b=b, c=c, conf=conf[i, c], x=X[i], z=z[i, c], m=mean[i], aud=float(con[a:b].mean()))))
    return chosen
