"""`ibd errors`: a caller's errors, from its calls on data whose true segments are known."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from coalscope.core.arguments import checked
from coalscope.core.arrays import BoolArray, FloatArray, IntArray
from coalscope.core.errors import InputError
from coalscope.core.storage import each_once
from coalscope.core.tables.reading import TableSource
from coalscope.ibd.calling import breaks, threshold
from coalscope.ibd.calling.error_model import BREAKS, COLUMNS, CORRECTION, ErrorTable, Tabled
from coalscope.ibd.data import positions
from coalscope.ibd.data.segments import Calls, Reader
from coalscope.ibd.data.stats import open_reader

_EDGES_CM = np.array([*np.arange(0.5, 6, 0.25), 6, 6.5, 7, 8, 9, 10, 12, 15, 20, 30, 60])
_USUAL_CM = 4.0, 20.0  # the lengths that are fitted by default
_FEWEST = 20  # true segments in a row of the table


@checked
def errors(
    true: Any,
    *,
    called: Any,
    samples: TableSource,
    chromosomes: TableSource | Mapping[str, float] | None = None,
    map: TableSource | Sequence[TableSource] | None = None,
    rate: float | None = None,
    format: str = "auto",
) -> ErrorTable:
    """Measure another caller's errors, from its calls on data whose true segments are known.

    A call matches the true segment of the same pair that it overlaps most, and is false only if it
    overlaps none. Both sets of segments need their positions, and should reach down to about 1 cM.

    Args:
        true: Files of the true segments, or tree sequences.
        called: The caller's files for the same samples.
        samples: A table of everyone who was searched, with their locations.
        chromosomes: Each chromosome's length in cM. By default the lengths come from `map`.
        map: A genetic map, or one for each chromosome.
        rate: The recombination rate per base and generation, in place of a map.
        format: The layout of the calls. By default it is recognised.

    Returns:
        A table of power, false calls, errors in length and any breaks, for `fit(errors=...)`.

    Examples:
        >>> made = ibd.simulate(
        ...     ibd.PowerLaw(sigma=5, density=0.3), samples=36, errors="fastibd", seed=1, output="e"
        ... )
        >>> table = ibd.errors(
        ...     "e/true_segments.tsv", called="e/segments.tsv",
        ...     samples="e/samples.tsv", chromosomes="e/chromosomes.tsv",
        ... )
        >>> table.save("errors.tsv")
    """
    sources = each_once(true)
    reader = open_reader(sources, samples, chromosomes, each_once(map), rate, "auto", _EDGES_CM[0])
    truth = _all(reader, sources)
    calls = _all(replace(reader, format=format), each_once(called))
    found, by, is_real = _matches(truth, calls, len(reader.samples.ids), len(reader.genome))
    x, error = truth.length_cm, calls.length_cm[by] - truth.length_cm[found]

    edges = [_EDGES_CM[0]]  # neighbouring bins are joined until each has enough
    for edge in _EDGES_CM[1:]:
        if np.count_nonzero((x >= edges[-1]) & (x < edge)) >= _FEWEST:
            edges.append(edge)
    if len(edges) < 3 or not len(found):
        raise InputError("too few true segments are called to measure errors.", "Simulate more.")

    def total(lengths: FloatArray, weights: Any = None) -> FloatArray:
        return np.histogram(lengths, edges, weights=weights)[0].astype(float)

    short, long = (np.maximum(total(x[found][side]), 1) for side in (error < 0, error >= 0))
    pairs = len(reader.samples.ids) * (len(reader.samples.ids) - 1) / 2
    columns = [
        total(x, x) / total(x),
        total(x[found]) / total(x),
        total(calls.length_cm[~is_real]) / np.diff(edges) / pairs,
        total(x[found][error < 0]) / np.maximum(total(x[found]), 1),
        total(x[found], np.maximum(-error, 0)) / short,
        total(x[found], np.maximum(error, 0)) / long,
    ]
    table = ErrorTable(dict(zip(COLUMNS, columns)))
    return _completed(table, np.array(edges), x, _placed(reader, calls), is_real)


def _placed(reader: Reader, calls: Calls) -> Calls:
    start_cm = positions.locate(calls, reader.genome, np.empty((0, 5)), False, [])[0]
    return calls._replace(start_cm=start_cm)


def _completed(
    table: ErrorTable, edges_cm: FloatArray, true_cm: FloatArray, calls: Calls, is_real: BoolArray
) -> ErrorTable:
    """With the caller's breaks, and corrected to give as many real calls of each length as it made.

    A caller's threshold hides its shorter calls, so the errors that remain are not exponential.
    """
    first_cm = threshold.first_usable_cm(calls.length_cm, *_USUAL_CM)
    line = breaks.in_line(calls.ends, calls.chromosome, calls.start_cm, calls.length_cm, first_cm)
    broken = breaks.measure(line, first_cm) if line else None
    columns, ones = dict(table.columns), np.ones(len(edges_cm) - 1)
    edges_cm = np.maximum(edges_cm, first_cm)
    seen = np.histogram(calls.length_cm[is_real], edges_cm)[0]
    if broken:  # a piece has no true length to be compared with
        broken, due = _matching(broken, true_cm, edges_cm, seen)
        columns |= {"power": ones} | dict.fromkeys(COLUMNS[3:], 0 * ones)
        columns |= {name: getattr(broken, name) * ones for name in BREAKS}
    else:
        lengths, times = np.unique(true_cm.round(2), return_counts=True)
        due = -np.diff(times @ Tabled(table, 0, 1).longer_than(lengths[:, None], edges_cm))
    ratios = (seen + 1) / (due + 1)
    usable = np.flatnonzero(np.diff(edges_cm) > 0)
    correction = np.interp(range(len(ones)), usable, ratios[usable]) if len(usable) else ones
    return ErrorTable(columns | {CORRECTION: correction})


def _matching(
    broken: breaks.Breaks, true_cm: FloatArray, edges_cm: FloatArray, seen: IntArray
) -> tuple[breaks.Breaks, FloatArray]:
    """The breaks, at the rate that best turns the true lengths into the called ones; and the pieces
    that they make in each bin. The gaps alone give that rate less exactly.
    """
    from scipy.optimize import minimize_scalar
    from scipy.special import xlogy

    fine = np.union1d(edges_cm, np.arange(edges_cm[0], edges_cm[-1], 0.25))

    def scaled(by: float) -> tuple[breaks.Breaks, FloatArray]:
        found = breaks.Breaks(by * broken.cuts_per_cm, by * broken.flaws_per_cm, broken.clean_cm)
        return found, np.histogram(fine[:-1], edges_cm, weights=found.pieces(true_cm, fine))[0]

    def misfit(by: float) -> float:
        due = scaled(by)[1] + 1e-9
        return -xlogy(seen, due / due.sum()).sum()

    return scaled(minimize_scalar(misfit, bounds=(0.5, 2), options={"xatol": 0.01}).x)


def _all(reader: Reader, sources: list[Any]) -> Calls:
    parts = [part for number, x in enumerate(sources, 1) for part in reader.read(x, number)]
    calls = Calls.joined(x.calls for x in parts)
    is_placed = not np.isnan(calls.span_bp).any() and (calls.chromosome >= 0).all()
    if not (parts and is_placed) or any(x.by_population for x in parts):
        cause = "both files need segments with two samples, a chromosome, a start and an end."
        raise InputError(cause)
    return calls.where((calls.ends[:, 0] != calls.ends[:, 1]) & reader.is_located(calls))


def _matches(
    truth: Calls, calls: Calls, samples: int, chromosomes: int
) -> tuple[IntArray, IntArray, BoolArray]:
    """True segments and their calls, one to one, taking the closest matches first; and which
    calls are at least a piece of a true segment.
    """
    keys = [
        np.column_stack([np.sort(x.ends), x.chromosome])
        @ np.array([samples * chromosomes, chromosomes, 1])
        for x in (truth, calls)
    ]
    order = np.argsort(keys[0])
    first, last = (keys[0][order].searchsorted(keys[1], side=side) for side in ("left", "right"))
    call = np.arange(len(first)).repeat(last - first)
    true = order[np.arange(len(call)) - (np.cumsum(last - first) - last)[call]]
    a, b = truth.span_bp[true], calls.span_bp[call]
    earlier, later = np.minimum(a, b), np.maximum(a, b)
    closeness = (earlier[:, 1] - later[:, 0]) / (later[:, 1] - earlier[:, 0] + 1)
    pairs: dict[int, int] = {}
    taken: set[int] = set()
    for i in np.argsort(-closeness)[: np.count_nonzero(closeness > 0)].tolist():
        if true[i] not in pairs and call[i] not in taken:
            pairs[true[i]] = call[i]
            taken.add(call[i])
    is_real = np.bincount(call[closeness > 0], None, len(first)) > 0
    return np.array(list(pairs), int), np.array(list(pairs.values()), int), is_real
