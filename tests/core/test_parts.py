"""However a run is shared out, it gives the result of one run; and wrong merges are refused."""

import gzip
import os
import shutil
import socket
import threading

import msgspec
import numpy as np
import pandas as pd
import pytest

import coalscope
from coalscope import InputError, ibd, ld, sfs
from coalscope.core import parallel
from coalscope.core.parts import checkpoints
from coalscope.genotypes import partitions
from coalscope.ld.data.tasks import SumPairs
from tests.clusters import PATIENCE, cluster, wait_for
from tests.helpers import (
    DEMO,
    RELEASED,
    assert_holds,
    genotype_records,
    landscape_arguments,
    vcf_text,
)

PEOPLE = [f"s{i}" for i in range(14)]
TABLE = pd.DataFrame({"id": PEOPLE, "pop": ["A"] * 8 + ["B"] * 6})
SEGMENTS, _, LOCATIONS, _, CHROMOSOMES = landscape_arguments()


def records(seed, chromosome, sites=300, inbred=False):
    rng = np.random.default_rng(seed)
    alleles = (rng.random((sites, 14, 2)) < rng.random((sites, 1, 1)) ** 3).astype(int)
    alleles = alleles[:, :, [0, 0]] if inbred else alleles
    alleles[rng.random((sites, 14)) < 0.05] = -1
    return genotype_records(np.cumsum(rng.integers(1, 6000, sites)), alleles, chromosome)


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    """Each method's `stats` on fixed data. Chromosome 2 goes on from one file to the next."""
    folder = tmp_path_factory.mktemp("inputs")
    lines = records(1, "1") + records(2, "2") + records(3, "3", 4) + records(4, "4")
    files = [folder / "a.vcf", folder / "b.vcf"]
    for path, some in zip(files, (lines[:450], lines[450:])):
        path.write_text(vcf_text(PEOPLE, some))
    (mask := folder / "mask.bed").write_text("1\t200000\t450000\n2\t20000000\t30000000\n")
    options = {"samples": TABLE, "mask": mask}
    located = {"samples": LOCATIONS, "chromosomes": CHROMOSOMES, "mask": mask}
    return {
        "ld": lambda **x: ld.stats(files, **options | {"rate": 1e-8} | x),
        "sfs": lambda **x: sfs.stats(files, **options | x),
        "ibd": lambda source=SEGMENTS, **x: ibd.stats(source, **located | x),
        "ibd with a map": lambda source=SEGMENTS, **x: ibd.stats(source, rate=1e-8, **located | x),
    }


@pytest.fixture
def small_tasks(monkeypatch):
    def cut_even_if_held(data, parts, *_):
        return partitions.plan(data.sources, data.choice.region, parts)

    monkeypatch.setattr("coalscope.genotypes.dataset.Dataset.plan", cut_even_if_held)
    monkeypatch.setattr("coalscope.genotypes.source.Source.partition_calls", 1500)


def assert_same(found, wanted, but=()):
    """Every count is equal, and every sum is to 1e-12 of the largest."""
    for name, x in msgspec.structs.asdict(wanted).items():
        if name in ("provenance", *but):
            continue
        if isinstance(x, np.ndarray):
            limit = 1e-12 * np.abs(x).max(initial=0) * (x.dtype.kind == "f")
            np.testing.assert_allclose(getattr(found, name), x, rtol=0, atol=limit, err_msg=name)
        elif name == "callable_bases":  # whose `variation` is a sum too
            own = found.callable_bases
            np.testing.assert_allclose(own.variation, x.variation, rtol=1e-12)
            assert msgspec.structs.replace(own, variation=x.variation) == x
        else:
            assert getattr(found, name) == x, name


METHODS = ["ld", "sfs", "ibd", "ibd with a map"]


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("count", [1, 2, 7])
def test_parts_merge_in_any_order_to_one_run(runs, tmp_path, method, count):
    whole, paths = runs[method](), [tmp_path / f"{i}.npz" for i in range(count)]
    for i, path in enumerate(paths, 1):
        runs[method](part=f"{i}/{count}").save(path)
        assert str(coalscope.load(path)) and coalscope.load(path).to_tsv()
    merged = coalscope.merge(*np.random.default_rng(count).permutation(paths))
    assert_same(merged, whole)
    assert merged.provenance.inputs == whole.provenance.inputs


def test_chromosomes_can_be_numbers_in_a_part(runs):
    lengths = dict.fromkeys(range(1, 11), 180)
    merged = coalscope.merge([runs["ibd"](chromosomes=lengths, part=(i, 2)) for i in (1, 2)])
    assert_same(merged, runs["ibd"](chromosomes=lengths))


def test_a_fault_found_in_merging_names_the_files_that_have_it(write):
    files = [
        write(f"{name}.vcf", vcf_text(PEOPLE, records(1, chromosome)))
        for name, chromosome in zip("abc", "122")
    ]
    with pytest.raises(InputError, match=r"b\.vcf and .*c\.vcf overlap"):
        coalscope.merge([sfs.stats(files, part=(i, 2)) for i in (1, 2)])


def test_each_part_does_about_its_share(runs):
    pairs = [runs["ld"](part=(i, 3), mask=None).pairs.sum() for i in (1, 2, 3)]
    segments = [len(runs["ibd"](part=(i, 3)).length_cm) for i in (1, 2, 3)]
    assert max(pairs) < 2 * min(pairs) and max(segments) < 1.5 * min(segments)


@pytest.mark.parametrize("method", METHODS)
def test_cutting_jobs_and_dask_change_nothing(runs, scheduler, method, request):
    whole = runs[method](jobs=1)
    request.getfixturevalue("small_tasks")
    request.getfixturevalue("eager")
    for where in ({"jobs": 1}, {"jobs": 2}, {"scheduler": scheduler}):
        assert_same(runs[method](**where), whole)


@pytest.mark.parametrize(
    "options",
    [
        {"region": "2:100000-700000"},
        {"phased": True},
        {"bins": [0, 1e-4, 2e-2]},
        {"bins": [0, 1e-5]},
    ],
)
def test_no_pair_is_lost_at_a_cut(runs, options, request):
    whole = runs["ld"](**options)
    request.getfixturevalue("small_tasks")
    assert_same(runs["ld"](**options), whole)


def test_more_parts_than_sites_leave_some_empty(write):
    path = write("x.vcf", vcf_text(PEOPLE, records(5, "1", 9)))
    every = [ld.stats(path, samples=TABLE, rate=1e-8, part=(i, 12)) for i in range(1, 13)]
    assert any("0 sites" in str(part) for part in every)
    assert_same(coalscope.merge(every), ld.stats(path, samples=TABLE, rate=1e-8))


def test_inbred_parts_use_genotypes_even_if_phased(write):
    path = write("x.vcf", vcf_text(PEOPLE, records(6, "1", 2000, inbred=True)))

    def merged(**options):
        return coalscope.merge([ld.stats(path, part=(i, 3), **options) for i in (1, 2, 3)])

    whole = ld.stats(path, samples=TABLE, rate=1e-8)
    assert_same(merged(samples=TABLE, rate=1e-8), whole)
    assert_same(merged(samples=TABLE, rate=1e-8, phased=True), whole)


def test_parts_of_tree_sequences_merge_with_their_replicates():
    import msprime

    options = {"population_size": 1e4, "sequence_length": 3e5, "recombination_rate": 1e-8}
    trees = [
        msprime.sim_mutations(
            msprime.sim_ancestry(6, random_seed=i, **options), 1e-8, random_seed=i
        )
        for i in (1, 2)
    ]
    merged = coalscope.merge([ld.stats(trees, rate=1e-8, part=(i, 5)) for i in range(1, 6)])
    assert_same(merged, ld.stats(trees, rate=1e-8))
    assert {label for label, _ in merged.blocks} == {"1", "1#2"}


@pytest.mark.parametrize(
    ("lines", "options", "message"),
    [
        (records(1, "1") + records(2, "2") + records(3, "1"), {"rate": 1e-8}, "out of order"),
        (
            records(1, "1")
            + [x.replace("|0", "").replace("|1", "").replace("|.", "") for x in records(2, "X")],
            {"rate": 1e-8, "screen": False},
            "haploid",
        ),
        (
            records(1, "1") + records(2, "2"),
            {"map": pd.DataFrame({"pos": [0, 1e5, 2e6], "cM": [0, 1, 2]})},
            "names no chromosome",
        ),
    ],
)
def test_faults_that_no_one_task_sees_are_refused(write, lines, options, message):
    files = [write("x.vcf", vcf_text(PEOPLE, lines))]
    if message != "out of order":
        files = [write(f"{i}.vcf", vcf_text(PEOPLE, lines[i:][:300])) for i in (0, 300)]
    with pytest.raises(InputError, match=message):
        coalscope.merge([ld.stats(files, samples=TABLE, part=(i, 2), **options) for i in (1, 2)])


def test_runs_on_chromosomes_merge_to_one_run(runs):
    merged = coalscope.merge([runs["ld"](region=name) for name in "4213"])
    assert_same(merged, runs["ld"](), but=["matches", "screening"])


@pytest.mark.parametrize("method", ["ibd", "ibd with a map"])
def test_segments_of_chromosomes_merge_to_one_run(runs, write, method):
    lines = gzip.decompress(SEGMENTS.read_bytes()).decode().splitlines(keepends=True)
    groups = {}
    for line in lines:
        groups.setdefault(line.split()[4], []).append(line)
    files = [write(f"{name}.ibd", "".join(some)) for name, some in groups.items()]
    assert_same(coalscope.merge([runs[method](x) for x in files[::-1]]), runs[method](files))


def test_a_released_file_overlaps_itself():
    for name in ("ld.npz", "ibd.npz"):
        released = RELEASED / name
        with pytest.raises(InputError, match="overlaps"):
            coalscope.merge(released, coalscope.load(released))


def test_regions_that_meet_share_a_block(runs):
    left, right = (runs["ld"](region=x) for x in ("4:1-300000", "4:300001-9000000"))
    merged, whole = coalscope.merge(right, left), runs["ld"](region="4")
    assert merged.blocks == whole.blocks and (merged.sites == whole.sites).all()
    assert merged.pairs.sum() == left.pairs.sum() + right.pairs.sum() < whole.pairs.sum()


@pytest.mark.parametrize(
    ("method", "each", "message"),
    [
        ("ld", [{"part": "1/4"}, {"part": "3/4"}], "parts 2/4, 4/4 are missing"),
        ("ibd", [{"part": "2/2"}], "part 1/2 is missing"),
        ("sfs", [{"part": "1/2"}, {"part": "1/2"}, {"part": "2/2"}], "part 1 of 2, and so is"),
        ("ld", [{"part": "1/2"}, {"part": "2/3"}], "another N made stats 2"),
        ("ld", [{"part": "1/2"}, {"part": "2/2", "mask": None}], "Other inputs, options"),
        ("ld", [{"part": "1/2"}, {"part": "2/2"}, {"region": "4"}], "overlaps"),
        ("ld", [{"region": "4:1-400000"}, {"region": "4:300000-900000"}], "on chromosome 4"),
        ("sfs", [{"region": "4"}, {}], "overlaps"),
        ("ibd", [{}, {}], "overlaps"),
        ("ibd", [{}, {"ploidy": 1}], "ploidies differ"),
        ("ibd", [{}, {"lengths_cm": "5:20"}], "length bins differ"),
        ("ld", [{"region": "1"}, {"region": "2", "bins": [0, 1e-3]}], "bins differ"),
        ("ld", [{"region": "1"}, {"region": "2", "samples": TABLE[1:]}], "samples differ"),
        ("ld", [{"region": "1"}, {"region": "2", "populations": "B,A"}], "populations differ"),
        ("ld", [{"region": "1"}, {"region": "2", "phased": True}], "--phased"),
        ("ld", [{"region": "1"}, {"region": "2", "rate": 2e-8}], "--rate"),
    ],
)
def test_wrong_merges_are_refused(runs, method, each, message):
    every = [runs[method](**options) for options in each]
    with pytest.raises(InputError, match=message):
        coalscope.merge(*every)


def test_the_merge_command_spares_its_inputs_and_mixes_no_methods(cli, runs, tmp_path):
    paths = [tmp_path / name for name in ("1.npz", "2.npz", "ibd.npz")]
    for path, stats in zip(paths, (runs["ld"](part="1/2"), runs["ld"](part="2/2"), runs["ibd"]())):
        stats.save(path)
    assert "is an input" in cli.error("merge", *paths[:2], "-o", paths[0])
    assert "these are ibd stats" in cli.error("merge", *paths, "-o", tmp_path / "all.npz")
    assert (
        cli.json("merge", *paths[:2], "-o", tmp_path / "all.npz")["pairs"]
        == runs["ld"]().summary()["pairs"]
    )


@pytest.mark.parametrize(
    ("method", "model"), [("ld", "split-mig"), ("ibd", "power"), ("sfs", "beta")]
)
def test_a_part_cannot_be_fitted(cli, runs, tmp_path, method, model):
    options = {"populations": ["A"]} if method == "sfs" else {}
    runs[method](part="1/2", **options).save(tmp_path / "x.npz")
    assert "only part 1 of 2" in cli.error(method, "fit", tmp_path / "x.npz", "--model", model)


@pytest.mark.parametrize("part", ["0/2", "3/2", "2", "1/10001", "a/b"])
def test_an_impossible_part_is_refused(runs, part):
    with pytest.raises(InputError, match="Write I/N"):
        runs["ld"](part=part)


class TestResuming:
    @pytest.fixture
    def stopped(self, cli, write, tmp_path, monkeypatch, small_tasks):
        """A command that was interrupted in its sixth task, and the tasks run since."""
        monkeypatch.setattr(checkpoints, "AFTER_SECONDS", 0)
        (output := tmp_path / "out").mkdir()
        vcf = write("x.vcf", vcf_text(PEOPLE, records(7, "1", 600)))
        table = write("pops.tsv", TABLE.to_csv(index=False))
        command = ["ld", "stats", vcf, "--samples", table, "--rate", 1e-8, "--jobs", 1]
        command += ["-o", output / "x.npz"]
        done, usual = [], SumPairs.__call__

        def counted(survey, task):
            done.append(task)
            if len(done) == 6:
                raise KeyboardInterrupt
            return usual(survey, task)

        monkeypatch.setattr(SumPairs, "__call__", counted)
        cli.run(*command, status=1)
        assert {x.name for x in tmp_path.iterdir()} == {"x.vcf", "pops.tsv", "out"}
        return command, done, vcf, output

    def check(self, vcf, output):
        assert [x.name for x in output.iterdir()] == ["x.npz"]
        assert_same(coalscope.load(output / "x.npz"), ld.stats(vcf, samples=TABLE, rate=1e-8))

    def test_finished_work_is_not_redone(self, cli, stopped):
        command, done, *files = stopped
        assert "Resuming: 5 of" in cli.run(*command).stderr
        assert not set(done[:5]) & set(done[6:])
        self.check(*files)

    def test_a_damaged_checkpoint_is_redone(self, cli, stopped):
        command, _, vcf, output = stopped
        path = max(output.glob("*/*"))
        path.write_bytes(path.read_bytes()[:-9] + b"x" * 9)
        assert "Resuming: 4 of" in cli.run(*command).stderr
        self.check(vcf, output)

    def test_an_edit_that_keeps_size_and_date_makes_them_stale(self, cli, stopped, monkeypatch):
        command, _, vcf, output = stopped
        before = vcf.stat()
        vcf.write_text(vcf.read_text().replace("0|1", "1|1", 9))
        os.utime(vcf, ns=(before.st_atime_ns, before.st_mtime_ns))
        assert "Resuming" not in cli.run(*command).stderr
        self.check(vcf, output)

    def test_other_options_make_them_stale(self, cli, stopped):
        assert "Resuming" not in cli.run(*stopped[0], "--populations", "B,A").stderr


class TestDask:
    def test_workers_find_inputs_named_from_another_folder(
        self, cli, scheduler, tmp_path, monkeypatch
    ):
        monkeypatch.chdir(shutil.copytree(DEMO, tmp_path / "demo"))
        for command in (
            "ld stats genotypes.vcf.gz --samples pops.tsv --rate 1e-8 -o x.npz",
            "sfs stats genotypes.vcf.gz -o x.npz",
            "ibd stats segments.tsv.gz --samples locations.tsv "
            "--chromosomes chromosomes.tsv -o x.npz",
        ):
            away, here = (cli.json(*command.split(), *x) for x in (["--scheduler", scheduler], []))
            assert_holds(away, here, rel=1e-10)

    def test_a_workers_error_is_one_message(self, cli, scheduler, write, small_tasks):
        lines = records(1, "1")
        lines[200] = lines[200].replace("|", "|x", 1)
        vcf, table = write("x.vcf", vcf_text(PEOPLE, lines)), write("t", TABLE.to_csv(index=False))
        options = ["--samples", table, "--rate", 1e-8, "-o", vcf.with_name("x.npz")]
        message = cli.error("ld", "stats", vcf, *options, "--scheduler", scheduler)
        assert f"record at 1:{lines[200].split()[1]} is malformed" in message
        assert not vcf.with_name("x.npz").exists()

    def test_a_dead_address_is_one_message(self, runs, monkeypatch):
        monkeypatch.setattr(parallel.cluster, "CONNECT_SECONDS", 0.2)
        with socket.socket() as ours:  # bound, so nobody else's, and not listening
            ours.bind(("127.0.0.1", 0))
            with pytest.raises(InputError, match="no Dask scheduler answers at tcp"):
                runs["ld"](scheduler=f"tcp://127.0.0.1:{ours.getsockname()[1]}")

    def test_a_scheduler_of_another_version_is_named(self, runs, scheduler, monkeypatch):
        monkeypatch.setattr("distributed.__version__", "1999.1.0")
        with pytest.raises(InputError, match=r"has Dask version 20\d\d.*, and this is 1999.1.0"):
            runs["ld"](scheduler=scheduler)

    def test_a_scheduler_without_workers_is_a_warning(self, tmp_path, caplog):
        with cluster(tmp_path, workers=0) as (address, (head,)):
            said = lambda: "has no workers" in caplog.text  # noqa: E731
            threading.Thread(target=lambda: (wait_for(said), head.kill()), daemon=True).start()
            with pytest.raises(InputError, match="was lost"), parallel.workers(None, address):
                parallel.map(abs, range(2))
        assert [x.levelname for x in caplog.records if "no workers" in x.message] == ["WARNING"]

    def test_a_malformed_address_is_one_message(self, runs):
        with pytest.raises(InputError, match="as in tcp://HOST:8786"):
            runs["ld"](scheduler="bad://127.0.0.1")

    def test_a_killed_worker_loses_nothing_and_a_killed_scheduler_is_one_message(
        self, runs, tmp_path, small_tasks, monkeypatch
    ):
        monkeypatch.setattr(checkpoints, "AFTER_SECONDS", 0)
        usual, seen = checkpoints.Checkpoints.append, []
        with cluster(tmp_path, workers=2) as (address, (head, victim, _)):

            def append(self, result):
                seen.append(self.count)
                victim.kill()
                usual(self, result)

            monkeypatch.setattr(checkpoints.Checkpoints, "append", append)
            found = runs["ld"](scheduler=address, checkpoints=tmp_path / "kept")
            assert victim.wait() == -9 and len(seen) > 10
            assert_same(found, runs["ld"](jobs=1))

            mark = tmp_path / "running"
            killer = threading.Thread(target=lambda: (wait_for(mark.exists), head.kill()))
            killer.start()
            with (
                pytest.raises(InputError, match="scheduler was lost"),
                parallel.workers(None, address),
            ):
                parallel.map(lambda _: (mark.touch(), threading.Event().wait(PATIENCE)), range(2))
            killer.join()
