"""Jobs that specialists write their own code for. Each simulates its data, and yields a cell an operation.

Both sides of a cell start from the same data and end with the same answers. Each gets the model ready in the
form that it takes; all work that grows with the data is timed.
"""

from functools import partial

from . import dense, structured

JOBS = {
    "beats": partial(structured.beats, rows=6000, fastest=28, slowest=109, bar=1),
    "alignment": partial(structured.alignment, rows=15_000, states=4000, phones=40, ends=2),
    "ctc": partial(structured.ctc, rows=15_000, letters=2000, alphabet=40),
    "pitch": partial(structured.pitch, rows=2000, bins=600, reach=50),
    "haplotypes": partial(structured.haplotypes, sites=4000, panel_size=2000, error=1e-3),
    "copy-number": partial(dense.copy_number, rows=1_000_000, states=6, gaps=300),
    "map-route": partial(dense.map_route, rows=10_000, roads=40),
    "map-score": partial(dense.map_score, rows=1500, roads=100),
    "coalescent": partial(dense.coalescent, rows=300_000, states=64, memory=100),
    "tagger": partial(dense.tagger, tokens=1_000_000, tags=45, words=50_000),
    "sentences": partial(dense.sentences, calls=10, tags=45, words=200_000),
    "crf": partial(dense.crf, batch=64, rows=120, tags=32),
    "short": partial(dense.short_series, calls=50, rows=1000, states=3),
}
