"""What a set of models agrees on, and intervals that allow for the choice among them."""

import itertools as it
from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from coalscope.core.text import joined
from coalscope.demography import shapes
from coalscope.demography.shapes import Branch, Event, Shape, ancestor
from coalscope.inference.results import Estimate
from coalscope.ld.results import Cause
from coalscope.ld.searching.results import Candidate

Finding = tuple[bool, str]  # whether all the models agree, and a sentence

_KINDS = {
    shapes.SYMMETRIC: "migration both ways",
    shapes.ONE_WAY: "steady migration",
    shapes.CONTACT: "secondary contact",
    shapes.PULSE: "a pulse of admixture",
    shapes.GHOST: "a pulse from an unsampled population",
}


def findings(found: Sequence[Shape], names: Sequence[str]) -> list[Finding]:
    """What the shapes agree on, and what they leave open. The best shape must come first."""
    return [*_tree(found, names), *_flows(found, names), *_sizes(found, names)]


def gene_flow(found: Sequence[Shape]) -> bool | None:
    answers = {bool(x.flows) for x in found}
    return answers.pop() if len(answers) == 1 else None


def _tree(found: Sequence[Shape], names: Sequence[str]) -> Iterator[Finding]:
    trees = list(dict.fromkeys(x.newick(names) for x in found))
    if len(trees) == 1:
        yield from [(True, f"The tree is {trees[0]}.")] * (len(names) > 2)
        return
    for branch in found[0].splits[1:]:
        if all(branch in x.branches for x in found):
            yield True, f"The populations {joined(names[i] for i in branch)} form one clade."
    more = f", or {len(trees) - 3} more" * (len(trees) > 3)
    yield False, f"The tree may be {' or '.join(trees[:3])}{more}."


def _pair(event: Event) -> frozenset[Branch]:
    return frozenset([event.branch, event.source])


def _flows(found: Sequence[Shape], names: Sequence[str]) -> Iterator[Finding]:
    pairs = dict.fromkeys(_pair(x) for shape in found for x in shape.flows)
    shared = [x for x in pairs if all(x in map(_pair, shape.flows) for shape in found)]
    if not pairs and len(names) > 1:
        yield True, "No migration or admixture is needed."
    if gene_flow(found) and not shared:
        yield True, "There was gene flow."
    for pair in shared:
        yield from _flow([x for shape in found for x in shape.flows if _pair(x) == pair], names)
    if others := [x for shape in found for x in shape.flows if _pair(x) not in shared]:
        words = list(dict.fromkeys(x.words(names) for x in others))
        more = f"; and {len(words) - 4} more" * (len(words) > 4)
        yield False, f"Only some models have {'; '.join(words[:4])}{more}."


def _flow(events: list[Event], names: Sequence[str]) -> Iterator[Finding]:
    """Each model's account of the genes that two branches exchanged."""
    first, kinds = events[0], dict.fromkeys(_KINDS[x.kind] for x in events)
    if len(set(events)) == 1:
        yield True, f"There was {first.words(names)}."
        return
    own, other = ancestor(first.branch, names), ancestor(first.source, names)
    if all(x.ways == first.ways for x in events):
        where = f"between {own} and {other}" if first.ways[1:] else f"into {own} from {other}"
        yield True, f"Genes flowed {where}."
        yield False, f"The gene flow {where} may have been {' or '.join(kinds)}."
    else:
        yield True, f"Genes flowed between {own} and {other}."
        yield False, f"The models differ on the direction of gene flow between {own} and {other}."


def _sizes(found: Sequence[Shape], names: Sequence[str]) -> Iterator[Finding]:
    changed = [{x.branch for x in shape.events if x.kind not in shapes.FLOWS} for shape in found]
    for branch in sorted(set(it.chain(*changed))):
        if all(branch in x for x in changed):
            yield True, f"The size of {ancestor(branch, names)} changed."
        else:
            yield False, f"The size of {ancestor(branch, names)} may have changed."
    if len(names) == 1 and not any(changed):
        yield True, "No change of size is needed."


def estimates(supported: Sequence[Candidate]) -> dict[str, Estimate]:
    """The best model's estimates, with intervals that span those of the supported models."""
    return _spanning([x.parameters | x.derived for x in supported], [x.shape for x in supported])


def causes(supported: Sequence[Candidate]) -> list[Cause]:
    """As `estimates`, under each cause of inbreeding that the best model was fitted with."""
    found = []
    for cause in supported[0].causes:
        fits = [
            (x.parameters, m.shape) for m in supported for x in m.causes if x.name == cause.name
        ]
        found.append(replace(cause, parameters=_spanning(*zip(*fits))))
    return found


def _spanning(fits: Sequence[dict[str, Estimate]], of: Sequence[Shape]) -> dict[str, Estimate]:
    """The first fit's estimates, each with the union of its intervals in the fits that have it.

    An amount of gene flow counts as 0 in a model where that branch gets no genes from that source.
    """
    doubtful = {x.amount for x in of[0].flows if any(_lacks(shape, x) for shape in of)}
    found = {}
    for name, own in fits[0].items():
        every = [fit[name] for fit in fits if name in fit]
        ends = [end for x in every for end in (x.lower, x.upper) if end is not None]
        ends += [0.0] * bool(ends and name in doubtful)
        low, high = min(ends, default=None), max(ends, default=None)
        found[name] = replace(own, lower=low, upper=high, standard_error=None)
    return found


def _lacks(shape: Shape, flow: Event) -> bool:
    return not set(flow.ways) <= {way for x in shape.flows for way in x.ways}
