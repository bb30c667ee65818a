"""The shapes next to a shape, and values from which to fit each."""

import itertools as it
import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

from coalscope.core.errors import InputError, choose, listing
from coalscope.core.text import name_list
from coalscope.demography import shapes
from coalscope.demography.shapes import Branch, Event, Shape, label
from coalscope.inference.parameters import Values

MOST_STEPS = 3  # in the size of one branch
_TRIAL_SHARE, _TRIAL_FACTOR = 0.1, 1.3  # of ancestry that a new flow moves; of a new size
_TRIAL_PLACES = {shapes.STEP: (0.05, 0.2, 0.6), shapes.PULSE: (0.15, 0.6)}  # within its span


class Start(NamedTuple):
    shape: Shape
    values: dict[str, float]


@dataclass(frozen=True)
class Knowledge:
    """What the user rules out."""

    kinds: Sequence[str]
    together: Sequence[Branch]
    apart: Sequence[Branch]
    most_events: int

    @classmethod
    def of(
        cls,
        populations: list[str],
        events: Sequence[str] | None,
        outgroup: str | None,
        together: Sequence[Sequence[str]],
        apart: Sequence[Sequence[str]],
        most_events: int,
    ) -> Self:
        def numbers(names: Sequence[str]) -> Branch:
            if unknown := [x for x in names if x not in populations]:
                cause = f"the data have no population {listing(unknown)}."
                raise InputError(cause, f"Try {listing(populations)}.")
            return tuple(sorted({*map(populations.index, names)}))

        groups, pairs = ([numbers(name_list(x)) for x in given] for given in (together, apart))
        if any(len(x) < 2 for x in groups + pairs):
            raise InputError("--together and --apart each take two populations or more, as in A,B.")
        if outgroup is not None:
            (out,) = numbers([outgroup])
            groups += filter(None, [tuple(i for i in range(len(populations)) if i != out)])
        kinds = shapes.KINDS if events is None else name_list(events)
        kinds = [choose("kind of event", x, [*shapes.KINDS, "none"]) for x in kinds]
        pairs = [x for group in pairs for x in it.combinations(group, 2)]
        found = cls(kinds, groups, pairs, most_events)
        if not any(map(found.allows, shapes.trees(len(populations)))):
            cause = "no tree has all the groups that --together and --outgroup state."
            raise InputError(cause, "Two groups must be apart, or one must hold the other.")
        return found

    def allows(self, shape: Shape) -> bool:
        meeting = [x for x in shape.flows if set(x.branch).isdisjoint(x.source)]
        met = {tuple(sorted(pair)) for x in meeting for pair in it.product(x.branch, x.source)}
        return (
            set(self.together) <= set(shape.branches)
            and all(x.kind in self.kinds for x in shape.events)
            and len(shape.events) <= self.most_events
            and met.isdisjoint(self.apart)
        )


def additions(shape: Shape, values: Values) -> Iterator[tuple[Event, Start]]:
    """Each event that could be added, slight, and at a few times."""
    for event in _events(shape):
        larger = shape.changed(add=[event])
        for place in _TRIAL_PLACES.get(event.kind, (0.3,)) if _is_valid(larger) else ():
            if event.kind == shapes.STEP:
                yield _with_step(larger, event, values, place)
            elif found := started(larger, values, place):
                yield event, found


def _events(shape: Shape) -> Iterator[Event]:
    root = shape.branches[0]
    for branch in shape.branches:
        if (rank := len(shape.steps(branch))) < MOST_STEPS:
            yield Event(shapes.STEP, branch, rank=rank)
    flows = {
        Event.flow(kind, a, b)
        for a, b in it.permutations(shape.branches, 2)
        for kind in (*shapes.MIGRATIONS, shapes.PULSE)
        if set(a).isdisjoint(b)
    }
    # One that split from a population's own branch looks like a pulse, and is tried in its place.
    flows |= {Event(shapes.GHOST, a, b) for a in shape.branches[1:] for b in shape.splits}
    flows = {x for x in flows if x.kind != shapes.GHOST or not x.branch[1:] or x.source == root}
    growths = [Event(shapes.GROWTH, (i,)) for i in root]
    yield from (x for x in [*growths, *sorted(flows)] if x not in shape.events)


def _is_valid(shape: Shape) -> bool:
    """Demes allows one rate for each direction. The oldest epoch cannot grow."""
    ways = [way for x in shape.events if x.kind in shapes.MIGRATIONS for way in x.ways]
    root, ghosts = shape.branches[0], [x for x in shape.events if x.kind == shapes.GHOST]
    return (
        len(ways) == len(set(ways))
        and len(ghosts) < 2
        and (Event(shapes.GROWTH, root) not in shape.events or bool(shape.steps(root)))
        and all(x.branch in shape.branches for x in shape.events)
        and all(x.source in shape.branches and x.branch != root for x in shape.flows)
        and all(set(x.branch).isdisjoint(x.source) for x in shape.flows if x not in ghosts)
    )


def _with_step(shape: Shape, new: Event, values: Values, place: float) -> tuple[Event, Start]:
    """A new time among a branch's steps. The step that it turns out to be is returned."""
    time = _within(shape.span(values, new.branch), place, values)
    *older, _ = steps = shape.steps(new.branch)
    history = [(values[x.time or ""], values[x.amount]) for x in older]
    at = sum(when < time for when, _ in history)
    latest = values.get(Event(shapes.GROWTH, new.branch).amount, values[f"N{label(new.branch)}"])
    history.insert(at, (time, _TRIAL_FACTOR * (history[at - 1][1] if at else latest)))
    found = dict(values)
    for step, (when, size) in zip(steps, history):
        found |= {step.time or "": when, step.amount: size}
    return steps[at], Start(shape, found)


def _within(span: tuple[float, float], place: float, values: Values) -> float:
    """The root's span is endless, so there a few times its size stands for it."""
    late, early = span
    root = max((x for x in values if x[0] == "N" and x[1:].isdigit()), key=len)
    return late + place * (early - late if early < math.inf else 6 * place * values[root])


def started(shape: Shape, known: Values, place: float = 0.3) -> Start | None:
    """The `known` values where they suit the shape, and guesses for the rest.

    A new event lies at `place` within its span. None if its branches never live together.
    """
    values = dict(known)
    for branch in shape.splits:
        above = shape.parent(branch) or ()
        values.setdefault(f"N{label(branch)}", values.get(f"N{label(above)}", 0))
        values.setdefault(f"T{label(branch)}", 0.8 * values.get(f"T{label(above)}", 0))
    for branch in reversed(shape.splits):
        latest = shape.span(values, *shape.children(branch))[0]
        if values[f"T{label(branch)}"] <= latest:
            values[f"T{label(branch)}"] = 1.15 * latest
    for event in shape.events:
        others = [event.source] * (event.kind in shapes.FLOWS and event.kind != shapes.GHOST)
        late, early = shape.span(values, event.branch, *others)
        if event.kind == shapes.GHOST:
            early = min(early, shape.span(values, event.source)[1])
        if event.rank:
            late = values[event._replace(rank=event.rank - 1).time or ""]
        if early <= late * 1.001:
            return None
        if event.time and not late < values.get(event.time, -1) < early:
            values[event.time] = _within((late, early), place, values)
        if event.kind == shapes.GHOST:
            low, high = shape.span(values, event.source)
            if not (low := max(low, values[event.time or ""])) < values.get(event.origin, 0) < high:
                values[event.origin] = _within((low, high), 0.5, values)
        values.setdefault(event.amount, _slight(event, values, late, early))
    return Start(shape, values)


def _slight(event: Event, values: Values, late: float, early: float) -> float:
    if event.kind not in shapes.FLOWS:
        return _TRIAL_FACTOR * values[f"N{label(event.branch)}"]
    if event.kind not in shapes.MIGRATIONS:
        return _TRIAL_SHARE
    return min(_TRIAL_SHARE / ((values[event.time] if event.time else early) - late), 0.01)


def scaled(event: Event, start: Start, factor: float) -> Start:
    """A start from `additions`, with its event so many times as strong, within reason."""
    amount = start.values[event.amount]
    if event.kind in shapes.FLOWS:
        amount *= min(max(factor, 0.05), 4)
    else:
        amount *= _TRIAL_FACTOR ** (min(max(factor, -4), 4) - 1)
    return Start(start.shape, start.values | {event.amount: amount})


def rearrangements(shape: Shape, values: Values) -> Iterator[Start]:
    """The shape with one event fewer, with one flow of another kind, or on a nearby tree."""
    found = [x for event in shape.flows for x in _in_place_of(shape, event)]
    for event in shape.events:
        if event.kind != shapes.STEP or event == shape.steps(event.branch)[-1]:
            found.append(shape.changed(drop=[event]))
    for branch in shape.splits[1:]:
        (sister,) = set(shape.children(shape.parent(branch) or ())) - {branch}
        found += [_regrafted(shape, child, sister) for child in shape.children(branch)]
    yield from filter(None, (started(x, values) for x in dict.fromkeys(found) if _is_valid(x)))


def _in_place_of(shape: Shape, event: Event) -> Iterator[Shape]:
    branch, source, rest = event.branch, event.source, shape.changed(drop=[event])
    for kind, pair in it.product(shapes.FLOWS, [(branch, source), (source, branch)]):
        if kind != shapes.GHOST or pair[0] == branch:
            yield rest.changed(add=[Event.flow(kind, *pair)])
    for other in [shape.parent(source), *shape.children(source)]:
        yield from [rest.changed(add=[Event.flow(event.kind, branch, other)])] if other else []
    if event.kind in (shapes.PULSE, shapes.ONE_WAY) and set(branch).isdisjoint(source):
        # The tree may have followed the lesser share of the branch's ancestry.
        (sister,) = set(shape.children(shape.parent(branch) or ())) - {branch}
        yield _regrafted(rest, branch, source).changed(add=[Event(shapes.PULSE, branch, sister)])


def _regrafted(shape: Shape, moved: Branch, sister: Branch) -> Shape:
    """With a branch cut off, and joined beside another. Events stay where their branches do."""

    def after(branch: Branch) -> Branch:
        if set(branch) <= set(moved):
            return branch
        rest = set(branch) - set(moved)
        return tuple(sorted(rest | set(moved) if set(sister) < rest else rest))

    branches = {*map(after, shape.branches), tuple(sorted(moved + sister))}
    kept = [x for x in shape.events if {x.branch, x.source} <= branches | {()}]
    return Shape.of(branches, kept)


def tree_start(tree: Shape, h: Mapping[Branch, float], size: float) -> Start:
    """Times from the drift that heterozygosities `h`, by pair, show in populations of one size."""
    values = {f"N{label(x)}": size for x in tree.branches}
    for branch in tree.splits:
        pairs = [tuple(sorted(x)) for x in it.product(*tree.children(branch))]
        ratio = sum(h[a, b] for a, b in pairs) / sum(h[a, a] + h[b, b] for a, b in pairs)
        values[f"T{label(branch)}"] = 2 * size * min(max(2 * ratio - 1, 0.002), 20)
    found = started(tree, values)
    assert found is not None
    return found
