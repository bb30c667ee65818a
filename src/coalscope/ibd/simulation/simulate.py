"""`ibd simulate`: shared segments with a known dispersal and density, traced backward in time."""

import inspect
import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from coalscope.core import storage
from coalscope.core.arguments import Numbers, checked
from coalscope.core.arrays import FloatArray, IntArray
from coalscope.core.errors import InputError, check_positive, check_range, choose
from coalscope.core.provenance import checked_seed
from coalscope.core.tables.reading import Frame
from coalscope.core.text import Facts
from coalscope.genome.chromosomes import LONGEST_CHROMOSOME_CM
from coalscope.genome.samples import other_unit
from coalscope.ibd.calling import error_model
from coalscope.ibd.data import stats as summaries
from coalscope.ibd.data.statsfile import Stats
from coalscope.ibd.mapping.results import Map
from coalscope.ibd.models import catalogue
from coalscope.ibd.models.histories import History
from coalscope.ibd.models.theory import Genome, dimensions_of, inbreeding
from coalscope.ibd.simulation.from_maps import Uneven
from coalscope.ibd.simulation.genotypes import MOST_ALLELES, SHORTEST_CM, Genotypes
from coalscope.ibd.simulation.landscapes import FINEST_CM, Landscape, Tracing
from coalscope.inference.parameters import Values

LAYOUTS = ("regular", "random", "clumped")
_VCF = "genotypes.vcf.gz"
MOST_PIECES = 50_000_000  # genomes x the genome's length / the shortest piece that is traced


@dataclass(frozen=True, kw_only=True)
class Simulated(Facts):
    """Segments are rows (genome, genome, chromosome, start cM, end cM); sample i has the genomes
    from i x ploidy on.
    """

    coordinates: FloatArray
    chromosomes_cm: FloatArray
    ploidy: int
    width_km: float
    segments: FloatArray
    true_segments: FloatArray | None  # where calling errors were added
    seed: int
    genotypes: Genotypes | None = None
    ages: IntArray | None = None  # in generations
    geographic: bool = False  # whether the coordinates are latitude and longitude

    def stats(self, **options: Any) -> Stats:
        """What `ibd.stats` makes of the files."""
        tables = self.tables()
        return summaries.stats(
            tables["segments.tsv"],
            samples=tables["samples.tsv"],
            chromosomes=tables["chromosomes.tsv"],
            ploidy=self.ploidy,
            **options,
        )

    def tables(self) -> dict[str, Frame]:
        """By file name. Positions are at 1 cM to the megabase."""
        ids = np.array([f"s{i + 1}" for i in range(len(self.coordinates))])
        (x, y), numbers = self.coordinates.T, 1 + np.arange(len(self.chromosomes_cm))
        unit = "_km" if other_unit(self.coordinates) else ""
        where = (
            {"latitude": x, "longitude": y} if self.geographic else {f"x{unit}": x, f"y{unit}": y}
        )
        dated = {} if self.ages is None else {"age_generations": self.ages}

        def segments(rows: FloatArray) -> Frame:
            whole = (rows * [1, 1, 1, 1e6, 1e6]).round().astype(int)
            first, second, chromosome, start, end = whole.T
            people = {"id1": ids[first // self.ploidy], "id2": ids[second // self.ploidy]}
            place = {"chrom": chromosome + 1, "start": start + 1, "end": end}
            return Frame({**people, **place, "length_cm": (end - start) / 1e6})

        found = {
            "samples.tsv": Frame({"id": ids, **where, **dated}),
            "chromosomes.tsv": Frame({"chrom": numbers, "length_cm": self.chromosomes_cm}),
            "segments.tsv": segments(self.segments),
        }
        if self.true_segments is not None:
            found["true_segments.tsv"] = segments(self.true_segments)
        return found

    def save(self, folder: storage.FilePath) -> None:
        """Write the tables into a folder."""
        tables = self.tables()
        with _folder(folder).writing() as out:
            with storage.replacing(out / "simulation.json", None) as file:
                file.write(storage.to_document(storage.SIMULATION, self.summary()))
            if "true_segments.tsv" not in tables:  # it would not match the new segments
                (out / "true_segments.tsv").unlink(missing_ok=True)
            (out / _VCF).unlink(missing_ok=True)
            if self.genotypes:
                with storage.replacing(out / _VCF, None) as file:
                    self.genotypes.write_vcf(file)
            for name, table in tables.items():
                rows = table.columns, *table.itertuples()
                with storage.replacing(out / name, None) as file:
                    file.writelines(("\t".join(map(str, row)) + "\n").encode() for row in rows)

    def summary(self) -> dict[str, Any]:
        counts = {"samples": len(self.coordinates), "segments": len(self.segments)}
        return {**counts, "ploidy": self.ploidy, "width_km": self.width_km, "seed": self.seed}


@checked
def simulate(
    model: Any = "power",
    *,
    values: Values | None = None,
    landscape: Map | storage.FilePath | None = None,
    samples: int | Numbers | None = None,
    layout: str = "regular",
    extent: float | None = None,
    width: float | None = None,
    habitat: str = "plane",
    edges: str = "torus",
    kernel: str = "gaussian",
    spacing: float | None = None,
    patches: ArrayLike | None = None,
    chromosomes_cm: Sequence[float] = (150.0,) * 10,
    ploidy: int = 2,
    ages: ArrayLike | None = None,
    selfing: float = 0.0,
    shortest_cm: float = 4.0,
    generations: int | None = None,
    detectable: bool = False,
    errors: Any = "none",
    snps_per_cm: float | None = None,
    seed: int | None = None,
    output: storage.FilePath | None = None,
) -> Simulated:
    """Simulate shared segments on a known landscape, by tracing a pedigree back in time.

    Args:
        model: A history such as `PowerLaw`, or the name of a model.
        values: The named model's parameters.
        landscape: An uneven landscape, in place of a model and a square habitat. It is what `map`
            returns, its file, or a GeoJSON file in km. There each polygon has the properties
            `sigma` and `density`, and each line is a barrier with a `strength` in km.
        samples: Their number, or their coordinates. By default 144, or a fitted map's own.
        layout: "regular", "random" or "clumped", in a central square.
        extent: The side of that square, in km.
        width: The side of the square habitat, in km.
        habitat: "plane", or a "line" from west to east, whose density is per km.
        edges: "torus" or "reflecting".
        kernel: Of dispersal: "gaussian", "laplace", "uniform", "stepping-stone" or "fleming-viot".
        spacing: Between demes, in km.
        patches: An array [east, north] that multiplies each deme's density.
        chromosomes_cm: The length of each chromosome.
        ploidy: 1 or 2.
        ages: In generations: one for each sample, or fewer, which are dealt out at random. The
            history's time counts from the youngest.
        selfing: The share of offspring that are selfed. It implies `detectable`.
        shortest_cm: The shortest segment that is kept.
        generations: How far back to trace. By default, until no piece is long enough.
        detectable: Whether to join segments that touch, as a caller would.
        errors: "none", "fastibd" or a table, as in `fit`. Segments are then kept down to 1 cM,
            since a call can be longer than its segment.
        snps_per_cm: If given, genotypes are made too, which hold the segments of 1 cM or more.
        seed: Makes the simulation repeatable.
        output: A folder for the tables.

    Returns:
        The segments and the samples. `stats()` prepares them for a fit, and `save` writes them.

    Examples:
        >>> made = ibd.simulate(values={"sigma": 5, "density": 1}, samples=36, seed=1)
        >>> round(ibd.fit(made.stats(), model="constant").parameters["sigma"].estimate)
        5
    """
    square = _Square(model, values, layout, extent, width, habitat, edges, kernel, patches)
    rng = np.random.default_rng(seed := checked_seed(seed))
    lengths_cm = Genome.whole(chromosomes_cm)[0]
    check_range("the shortest length", shortest_cm, 0.1, 1000)
    caller = error_model.caller(errors, 1.0, lengths_cm.sum(), ploidy)
    true_cm = min(caller.shortest_true_cm, shortest_cm) if caller else shortest_cm
    uneven = None if landscape is None else square.replaced_by(landscape, spacing)
    if samples is None:
        samples = uneven.places[uneven.sampled] if uneven and len(uneven.sampled) else 144
    wanted = np.asarray(samples, float)
    count = len(wanted) if wanted.ndim else int(wanted)
    dated = _ages(ages, count, rng)
    options = generations, detectable, dated, ploidy, selfing
    tracing = traced_to = _tracing(lengths_cm, true_cm, *options)
    if snps_per_cm is not None:
        most = MOST_ALLELES / (count * ploidy * lengths_cm.max())
        check_range("the SNPs per cM", snps_per_cm, 1, min(most, 100_000))
        traced_to = _tracing(lengths_cm, min(true_cm, SHORTEST_CM), *options)

    land: Any
    homes: Any
    land, homes = (
        (uneven, uneven.demes_of(wanted, rng)) if uneven else square.settled(wanted, spacing, rng)
    )
    if output is not None:
        _folder(output).claim()
    traced = land.trace(homes.repeat(ploidy, axis=0), traced_to, rng)
    true = _between_samples(traced, tracing, ploidy)
    made = Simulated(
        coordinates=uneven.places[homes] if uneven else homes,
        geographic=bool(uneven and uneven.geographic),
        chromosomes_cm=lengths_cm,
        ploidy=ploidy,
        width_km=land.width_km,
        segments=_miscalled(true, caller, tracing, count, ploidy, rng) if caller else true,
        true_segments=true if caller else None,
        seed=seed,
        genotypes=Genotypes(traced, lengths_cm, count, ploidy, snps_per_cm, seed)
        if snps_per_cm
        else None,
        ages=None if ages is None else dated,
    )
    if output is not None:
        made.save(output)
    return made


class _Square(NamedTuple):
    """The arguments of `simulate` that describe an even, square habitat."""

    model: Any
    values: Values | None
    layout: str
    extent: float | None
    width: float | None
    habitat: str
    edges: str
    kernel: str
    patches: ArrayLike | None

    def settled(
        self, samples: FloatArray, spacing: float | None, rng: np.random.Generator
    ) -> tuple[Landscape, Any]:
        """The habitat, and where the samples stand in it. `samples` may be their number."""
        history = catalogue.build(self.model, self.values or {})
        dimensions, count = dimensions_of(self.habitat), len(samples) if samples.ndim else samples
        extent, width = _sides(history, int(count) ** (1 / dimensions), self.extent, self.width)
        land = Landscape.of(
            history, self.kernel, width, spacing, self.edges, self.patches, dimensions
        )
        km = _placed(samples, self.layout, dimensions, extent, width, rng)
        return land, land.settle(km * [1, dimensions - 1])

    def replaced_by(self, landscape: Map | storage.FilePath, spacing: float | None) -> Uneven:
        defaults = inspect.signature(simulate).parameters
        for name, value in self._asdict().items():
            is_empty = name == "values" and not value
            if not (is_empty or np.array_equal(value, defaults[name].default)):
                cause = "a landscape sets its own habitat, dispersal and density."
                raise InputError(cause, f"Leave out --{name.replace('values', 'set')}.")
        return Uneven.of(landscape, spacing)


def _placed(
    samples: FloatArray,
    layout: str,
    dimensions: int,
    extent: float,
    width: float,
    rng: np.random.Generator,
) -> FloatArray:
    """The samples' coordinates: those given, or for a number of them, those of a layout."""
    if not samples.ndim:
        samples = _lay_out(int(samples), layout, dimensions, rng) * extent + (width - extent) / 2
    if samples.shape[1:] != (2,) or not ((samples >= 0) & (samples <= width)).all():
        raise InputError(f"samples must lie within the habitat, from 0 to {width:g} km each way.")
    return samples


def _folder(path: storage.FilePath) -> storage.Folder:
    tables = "samples.tsv", "chromosomes.tsv", "segments.tsv", "true_segments.tsv", _VCF
    return storage.Folder(Path(path), "ibd simulate", ["simulation.json", *tables])


def _ages(ages: ArrayLike | None, count: int, rng: np.random.Generator) -> IntArray:
    check_range("the number of samples", count, 2, MOST_PIECES)
    if ages is None:
        return np.zeros(count, int)
    given = np.asarray(ages, float)
    if given.ndim != 1 or not 0 < len(given) <= count or (given != given.round()).any():
        raise InputError("ages must be whole generations, and no more of them than samples.")
    for age in (given.min(), given.max()):
        check_range("a sample's age", age, 0, 100_000)
    return (given if len(given) == count else rng.permutation(np.resize(given, count))).astype(int)


def _tracing(
    lengths_cm: FloatArray,
    shortest_cm: float,
    generations: int | None,
    detectable: bool,
    ages: IntArray,
    ploidy: int,
    selfing: float,
) -> Tracing:
    """Refuses more pieces than memory would hold."""
    check_range("ploidy", ploidy, 1, 2)
    check_range("a chromosome's length in cM", lengths_cm.max(), 0, LONGEST_CHROMOSOME_CM)
    # Under selfing, the pieces on each side of most crossovers soon meet again.
    detectable, effective = detectable or selfing > 0, 1 - inbreeding(selfing)
    if generations is None:  # go on until no piece is long enough
        generations = int(min(1500 / shortest_cm, 1000 if detectable else np.inf) / effective)
    check_range("the number of generations", generations, 1, 100_000)
    pieces = ploidy * lengths_cm.sum() * (generations / 100 if detectable else 1 / shortest_cm)
    check_range("the number of samples", len(ages), 2, MOST_PIECES // pieces)
    return Tracing(
        lengths_cm, shortest_cm, generations, detectable, ploidy, ages - ages.min(), selfing
    )


def _sides(
    history: History, in_a_row: float, extent: float | None, width: float | None
) -> tuple[float, float]:
    """Of the sampled square, and of the habitat."""
    if extent is None:
        extent = min(2 * history.sigma * math.ceil(in_a_row), width or math.inf)
    if width is None:
        width = extent + 80 * max(history.sigmas)
    check_positive("the width", width)
    check_positive("the extent", extent)
    return extent, width


def _lay_out(count: int, layout: str, dimensions: int, rng: np.random.Generator) -> FloatArray:
    """Positions in the unit square."""
    layout = choose("layout", layout, LAYOUTS)
    if layout == "regular":
        side = math.ceil(count ** (1 / dimensions))
        return (np.column_stack(np.divmod(np.arange(count), side ** (dimensions - 1))) + 0.5) / side
    if layout == "random":
        return rng.random((count, 2))
    centres = rng.uniform(0.1, 0.9, (math.ceil(math.sqrt(count)), 2))
    return np.clip(centres[np.arange(count) % len(centres)] + rng.normal(0, 0.03, (count, 2)), 0, 1)


def _between_samples(rows: FloatArray, tracing: Tracing, ploidy: int) -> FloatArray:
    """The segments that two samples share, in order, and joined where a caller would join them."""
    rows = rows[rows[:, 0] // ploidy != rows[:, 1] // ploidy]
    rows[:, :2].sort()
    rows = rows[np.lexsort(rows.T[::-1])]
    if tracing.detectable:
        begins, gaps = np.ones(len(rows), bool), rows[1:, 3] - rows[:-1, 4]
        begins[1:] = (rows[1:, :3] != rows[:-1, :3]).any(axis=1) | (gaps > 5 * FINEST_CM)
        rows = np.column_stack([rows[begins, :4], rows[np.roll(begins, -1), 4]])
    return rows[rows[:, 4] - rows[:, 3] >= tracing.shortest_cm]


def _miscalled(
    rows: FloatArray,
    caller: error_model.Caller,
    tracing: Tracing,
    samples: int,
    ploidy: int,
    rng: np.random.Generator,
) -> FloatArray:
    """True segments lost or given another length, about the same middle, and false ones added."""
    lengths_cm, shortest_cm = tracing.lengths_cm, tracing.shortest_cm
    true_cm, chance = rows[:, 4] - rows[:, 3], rng.random(len(rows))
    seen = caller.longer_than(true_cm, np.array(shortest_cm)) > chance
    low, high = np.full(seen.sum(), shortest_cm), true_cm[seen] + 100
    for _ in range(30):  # invert the distribution by bisection
        middle = (low + high) / 2
        is_longer = caller.longer_than(true_cm[seen], middle) > chance[seen]
        low, high = np.where(is_longer, middle, low), np.where(is_longer, high, middle)

    edges = shortest_cm + np.arange(0, 30, 0.02)
    pair_cm = lengths_cm.sum() * ploidy**2 * math.comb(samples, 2)
    false_cm = edges[:-1].repeat(rng.poisson(pair_cm * caller.false_positives(edges)))
    first = rng.integers(samples, size=len(false_cm))
    second = (first + rng.integers(1, samples, len(first))) % samples
    chromosome = rng.choice(len(lengths_cm), len(first), p=lengths_cm / lengths_cm.sum())
    owners = np.vstack(
        [rows[seen, :3], np.column_stack([ploidy * first, ploidy * second, chromosome])]
    )
    middles = np.append(
        rows[seen, 3:].mean(axis=1), rng.random(len(first)) * lengths_cm[chromosome]
    )
    room = lengths_cm[owners[:, 2].astype(int)]
    called_cm = np.minimum(np.append(low, false_cm + 0.02 * rng.random(len(first))), room)
    starts = np.clip(middles - called_cm / 2, 0, room - called_cm)
    return np.column_stack([owners, starts, starts + called_cm])
