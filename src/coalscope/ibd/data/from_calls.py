"""The stats of segments that coalscope called itself."""

from os import PathLike
from typing import Any

import numpy as np
from msgspec.structs import replace

from coalscope.core import provenance
from coalscope.core.arrays import FloatArray
from coalscope.core.errors import InputError, listing
from coalscope.core.provenance import Provenance
from coalscope.core.tables.reading import TableSource
from coalscope.genome.samples import Samples, read_locations
from coalscope.ibd.calling.call import call
from coalscope.ibd.calling.calls import Called, holds_calls
from coalscope.ibd.calling.searched import lengths_by_name
from coalscope.ibd.data.statsfile import Stats, mixed_callers


def of_genotypes(
    genotypes: Any, samples: TableSource, edges_cm: FloatArray, **options: Any
) -> Stats:
    """`options` are those of `call`."""
    table = read_locations(samples)
    called = call(genotypes, samples=samples, shortest_cm=float(edges_cm[0]), **options)
    record = called.search.provenance
    record = replace(record, options=record.options | {"lengths_cm": edges_cm.tolist()})
    return _stats_of(called, table, edges_cm, record)


def of_files(
    sources: list[Any], samples: TableSource, edges_cm: FloatArray, **unused: Any
) -> Stats:
    """Stats from the output of `call`. The `unused` options apply only while calling."""
    if not all(map(holds_calls, sources)):
        raise mixed_callers()
    if given := [f"--{name}" for name, value in unused.items() if value is not None]:
        raise InputError("these segments are already called.", f"Give {given[0]} to `ibd call`.")
    many = [x if isinstance(x, Called) else Called.load(x) for x in sources]
    files = [x for x in (*sources, samples) if isinstance(x, str | PathLike)]
    record = provenance.record("ibd.stats", files, {"lengths_cm": edges_cm})
    record = replace(record, earlier=[x.search.provenance.command for x in many])
    return _stats_of(Called.joined(many), read_locations(samples), edges_cm, record)


def _stats_of(called: Called, table: Samples, edges_cm: FloatArray, record: Provenance) -> Stats:
    """Build the stats, with each stretch that was searched as a chromosome."""
    assert table.coordinates is not None
    search, known = called.search, set(called.search.samples)
    if absent := [x for x in table.ids if x not in known and x not in search.samples_left_out]:
        cause = (
            f"the calls did not search {listing(absent)}; they have {listing(search.samples, 4)}."
        )
        raise InputError(cause, "Mend the sample table, or call the segments again.")
    rows = [i for i, x in enumerate(table.ids) if x in known]
    place = {table.ids[row]: i for i, row in enumerate(rows)}
    number = np.array([place.get(x, -1) for x in search.samples], np.int32)
    found = [x.where((number[x.ends] >= 0).all(axis=1)) for x in called.found]
    unlocated = sum(len(x.ends) for x in called.found) - sum(len(x.ends) for x in found)
    made = Stats(
        ids=list(place),
        populations=table.populations and [table.populations[i] for i in rows],
        coordinates=table.coordinates[rows],
        geographic=table.geographic,
        ages=None if table.ages is None else table.ages[rows],
        ages_in_years=table.ages_in_years,
        ploidy=search.ploidy,
        chromosomes_cm=lengths_by_name(called.stretches),
        length_edges_cm=edges_cm,
        asked_edges_cm=edges_cm,
        shortest_cm=search.least_cm,
        by_population=False,
        ends=number[np.concatenate([np.empty((0, 2), int), *(x.ends for x in found)])],
        chromosome=np.arange(len(found), dtype=np.int32).repeat([len(x.ends) for x in found]),
        length_cm=np.concatenate([[], *(x.length_cm for x in found)]),
        start_cm=np.concatenate([[], *(x.start_cm for x in found)]).astype(np.float32),
        masks=np.empty((0, 3)),
        dropped={"without coordinates": unlocated} if unlocated else {},
        provenance=record,
        searched=called.stretches,
        samples_left_out=search.samples_left_out,
        sites_left_out=search.sites_left_out,
        warnings=search.warnings,
        inbreeding=search.inbreeding,
    )
    return replace(made, part=search.part) if search.part else made.supported()
