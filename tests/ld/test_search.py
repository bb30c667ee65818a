"""The search among models."""

import json
import logging

import msprime
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from matplotlib import pyplot
from msgspec.structs import replace

import coalscope
from coalscope import ld
from coalscope.core.errors import InputError
from coalscope.core.parts import checkpoints
from coalscope.demography import graphs, models, parameter_files, shapes
from coalscope.demography.shapes import Event, Shape
from coalscope.inference.engine import Settings
from coalscope.inference.rivals import Rival
from coalscope.ld.fitting.posing import Study
from coalscope.ld.fitting.request import Request
from coalscope.ld.searching import candidates, consensus, moves
from coalscope.ld.searching.candidates import Fit, Fitter
from coalscope.ld.searching.exploration import Exploration
from coalscope.ld.searching.weights import Weights
from verification import regions

NAMES = ["north", "south east", "<west>"]
TREE = Shape.of([(0, 1, 2), (0, 2), (0,), (1,), (2,)])
PULSE = Event(shapes.PULSE, (2,), (1,))


@pytest.fixture(scope="module")
def stats():
    """North and west are sisters, and 30% of west came from the south east 40 generations ago."""
    history = msprime.Demography()
    for name, size in {"A": 1000, "B": 1500, "C": 1500, "AC": 1000, "ABC": 1000}.items():
        history.add_population(name=name, initial_size=size)
    history.add_mass_migration(40, source="C", dest="B", proportion=0.3)
    history.add_population_split(400, derived=["A", "C"], ancestral="AC")
    history.add_population_split(1000, derived=["AC", "B"], ancestral="ABC")
    options = {"sequence_length": 1e6, "recombination_rate": 1e-8, "num_replicates": 60}
    found = msprime.sim_ancestry(
        dict.fromkeys("ABC", 8), demography=history, random_seed=1, **options
    )
    found = [
        msprime.sim_mutations(x, 3e-8, model="binary", random_seed=i)
        for i, x in enumerate(found, 1)
    ]
    sites = [(x.sites_position.astype(int) + 1, x.genotype_matrix().astype(np.int8)) for x in found]
    return regions.stats_of(sites, dict.fromkeys(NAMES, 8), rate=1e-8, bins=None)


@pytest.fixture(scope="module")
def folder(cli, stats, tmp_path_factory):
    path = tmp_path_factory.mktemp("search")
    stats.save(path / "ld.npz")
    printed = cli.json("ld", "search", path / "ld.npz", "-o", path / "out", "--jobs", 1)
    (path / "printed.json").write_text(json.dumps(printed))
    return path


def test_the_true_shape_comes_first_and_its_intervals_hold_the_truth(folder):
    found = coalscope.load(folder / "out/search.json")
    assert found.best.shape.outline == TREE.changed(add=[PULSE])
    assert found.gene_flow is True
    assert "The tree is ((north,<west>),south east)." in found.agreed
    for name, truth in {"f2_1": 0.3, "T02": 400, "T012": 1000, "N0": 1000}.items():
        own, spanning = found.best.parameters[name], found.estimates[name]
        assert spanning.lower <= own.lower < truth < own.upper <= spanning.upper
    assert not found.models[-1].supported
    assert [x.supported for x in found.models] == [x.p_value >= 0.05 for x in found.models]


def test_the_json_holds_a_fit_for_each_model_and_the_page_escapes_names(folder):
    best = json.loads((folder / "printed.json").read_text())["models"][0]
    assert (best["method"], best["supported"]) == ("ld", True)
    assert {"demes", "parameters", "fit_p_value", "doubts"} <= best.keys()
    page = (folder / "out/search.html").read_text()
    assert "&lt;west&gt;" in page
    assert "<west>" not in page


def test_fit_gives_the_same_result_from_a_saved_model(folder, stats):
    files = {
        "model": folder / "out/model-1.yaml",
        "parameters": folder / "out/model-1.parameters.yaml",
    }
    again, best = ld.fit(stats, **files, starts=1), coalscope.load(folder / "out/search.json").best
    assert again.log_likelihood == pytest.approx(best.log_likelihood, abs=0.01)
    assert again.values == pytest.approx(best.values, rel=0.01)


def test_a_tree_that_cannot_explain_the_data_is_said_not_to_fit(stats):
    found = ld.search(stats, events=["none"], outgroup="north", jobs=1)
    assert [x.tree for x in found.models] == ["(north,(south east,<west>))"]
    assert found.doubts()[0].startswith("Even the best model does not fit")


def test_an_interrupted_search_resumes_and_replaces_only_its_own_files(
    stats, tmp_path, monkeypatch, caplog
):
    options = {"events": ["none"], "output": tmp_path, "jobs": 1}
    whole = ld.search(stats, **options)
    with monkeypatch.context() as patch:
        patch.setattr(checkpoints, "AFTER_SECONDS", 0)
        patch.setattr(consensus, "findings", lambda *_: 1 / 0)
        with pytest.raises(ZeroDivisionError):
            ld.search(stats, **options)
    with monkeypatch.context() as patch, caplog.at_level(logging.INFO, "coalscope"):
        patch.delattr(Fitter, "fit")
        resumed = ld.search(stats, **options)
    assert "Resuming" in caplog.text
    assert [(x.merit, x.values) for x in resumed.models] == [
        (x.merit, x.values) for x in whole.models
    ]
    ld.search(stats, outgroup="north", **options)
    assert sorted(x.name for x in tmp_path.glob("[!.]*")) == [
        "model-1.parameters.yaml",
        "model-1.yaml",
        "search.json",
    ]
    (tmp_path / "model-1.yaml").write_text("# edited")
    with pytest.raises(InputError, match="has changed"):
        ld.search(stats, **options)


def test_a_cluster_gives_the_same_answer(stats, scheduler):
    options = {"events": ["admixture"], "outgroup": "south east", "most_events": 1}
    here, there = (
        ld.search(stats, **options, jobs=1),
        ld.search(stats, **options, scheduler=scheduler),
    )
    assert [x.shape for x in there.models] == [x.shape for x in here.models]
    assert there.best.values == pytest.approx(here.best.values, rel=1e-4)
    assert "the most allowed" in here.warnings[0]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--outgroup", "east"], "no population east"),
        (["--apart", "north"], "two populations or more"),
        (["--together", "north,<west>", "--outgroup", "north"], "no tree has all the groups"),
        (["--events", "hybrids"], "kind of event"),
    ],
)
def test_impossible_knowledge_is_refused(cli, folder, options, message):
    assert message in cli.error("ld", "search", folder / "ld.npz", *options)


def test_only_stats_can_be_searched(cli, folder):
    assert "needs the output of `ld stats`" in cli.error("ld", "search", folder / "printed.json")


def test_populations_that_are_apart_meet_through_no_ancestor_either():
    known = moves.Knowledge.of(NAMES, None, None, [], [["north", "south east"]], 8)
    assert known.allows(TREE.changed(add=[PULSE]))
    assert not known.allows(TREE.changed(add=[Event(shapes.ONE_WAY, (1,), (0,))]))
    assert not known.allows(TREE.changed(add=[Event(shapes.PULSE, (0, 2), (1,))]))


def test_the_weights_are_one_symmetric_map(stats):
    data = Study.of(stats, Request(), Settings(), {}, None, False).data
    errors = data.blocks.errors()
    weights = Weights.of(data.selection, errors)
    whitener = weights.whiten(np.eye(errors.shape[1]))
    assert weights.weigh(errors[0]) == pytest.approx(whitener @ (errors[0] @ whitener))
    assert 0.5 < np.median((weights.whiten(errors) ** 2).sum(axis=0)) <= 1.01


def test_there_are_as_many_trees_as_the_double_factorial():
    assert [len(set(shapes.trees(n))) for n in range(1, 6)] == [1, 1, 3, 15, 105]


@given(st.integers(1, 5), st.randoms(use_true_random=False))
def test_any_walk_of_moves_gives_a_model_that_its_files_reproduce(count, random):
    h = {(a, b): 1 + 0.1 * (a != b) for a in range(count) for b in range(a, count)}
    start, names = moves.tree_start(random.choice(shapes.trees(count)), h, 1e3), [*"ABCDE"[:count]]
    for _ in range(3):
        start = random.choice([x for _, x in moves.additions(*start)])
    start = random.choice(list(moves.rearrangements(*start)))
    sketch, limits = (
        start.shape.sketch(names, start.values),
        candidates.limits(start.shape, names, 1e3),
    )
    own = models.from_sketch("", sketch, parameter_files.ParameterFile.read(limits), False)
    document = graphs.for_json(own.document(sketch.starts))
    saved = models.load(document, parameter_files.placed(limits, sketch), names, {})
    moved = {name: 0.9 * x for name, x in sketch.starts.items()}
    assert saved.plan(moved, names) == own.plan(moved, names)


def test_an_amount_of_gene_flow_reaches_zero_only_if_a_supported_model_lacks_that_flow(folder):
    best = coalscope.load(folder / "out/search.json").best

    def lowest(*events):
        kept = {name: x for name, x in best.parameters.items() if name != "f2_1"}
        other = replace(best, shape=TREE.changed(add=events), parameters=kept)
        return consensus.estimates([best, other])["f2_1"].lower

    assert lowest(PULSE._replace(kind=shapes.ONE_WAY)) == best.parameters["f2_1"].lower > 0.2
    assert lowest(Event(shapes.PULSE, (1,), (2,))) == lowest() == 0


def test_the_models_are_drawn_on_one_time_axis(folder):
    found = coalscope.load(folder / "out/search.json")
    both = replace(found, models=[replace(x, supported=True) for x in found.models[:2]])
    figure, panels = pyplot.subplots(1, 2)
    for model, axes in zip(both.models, panels):
        both.plot(axes, figure=model.model)
    assert len({(x.get_yscale(), x.get_ylim()) for x in panels}) == 1
    pyplot.close(figure)


def verdicts(leads):
    """The shapes that are reported and supported, given fits with these log-likelihoods."""
    rng, exploration = np.random.default_rng(1), Exploration(None, None, None)
    for events, lead in leads.items():
        shape, scores = TREE.changed(add=events), rng.normal(0, 0.1, (100, len(events)))
        rival = Rival.of(lead, rng.normal(0, 0.3, 100), scores, np.eye(len(events)))
        exploration.fits[shape] = Fit(shape, {}, rival, rival.held_out)
    return [x.fit.shape.events for x in exploration.verdicts() if x.is_supported]


def test_rival_changes_of_size_are_reported_but_an_event_without_effect_is_not():
    step, growth = Event(shapes.STEP, (0,)), Event(shapes.GROWTH, (1,))
    leads = {(): 0, (step,): 20, (growth,): 18, (PULSE, step): 20.1}
    assert verdicts(leads) == [(step,), (growth,)]


def test_a_rejected_model_does_not_hide_a_supported_one_that_adds_to_it():
    steady = Event(shapes.ONE_WAY, (1,), (2,))
    assert verdicts({(): 0, (steady,): 6, (PULSE,): 1.5}) == [(steady,), (PULSE,)]


def test_only_what_all_models_share_is_agreed():
    steady, both = PULSE._replace(kind=shapes.ONE_WAY), Event.flow(shapes.SYMMETRIC, (2,), (1,))

    def agreed(*events):
        found = [TREE.changed(add=filter(None, [x])) for x in events]
        return [text for is_agreed, text in consensus.findings(found, "ABC") if is_agreed][1:]

    assert agreed(PULSE) == ["There was admixture into C from B."]
    assert agreed(PULSE, steady) == ["Genes flowed into C from B."]
    assert agreed(PULSE, both) == ["Genes flowed between C and B."]
    assert agreed(PULSE, None) == []
    assert agreed(None) == ["No migration or admixture is needed."]
