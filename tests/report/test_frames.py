import html
import io
from dataclasses import dataclass

import numpy as np
import pandas as pd

from coalscope import api, sfs
from coalscope.core.frames import Tabular
from tests.helpers import DEMO, RELEASED


@dataclass(frozen=True)
class Table(Tabular):
    content: dict

    def columns(self):
        return self.content


def test_pandas_reads_back_every_number_in_full():
    content = {
        "name": ['a "b"', "c, d", "é"],
        "x": np.array([-1 / 3, np.inf, 1e-300]),
        "n": [np.int64(-2), 0, 10**12],
        "maybe": [None, 0.5, np.nan],
        "flag": np.array([True, False, True]),
    }
    text = io.StringIO(Table(content).to_tsv())
    read = pd.read_csv(text, sep="\t")
    pd.testing.assert_frame_equal(read, Table(content).to_frame(), rtol=1e-15, atol=0)


def test_a_name_is_never_a_formula_or_a_second_field():
    table = Table({"=A1": ["=1+1", "@x", " -2+3", "+1", "a\t=1\n=2"]})
    assert table.to_tsv() == "'=A1\n'=1+1\n'@x\n' -2+3\n'+1\na\\t=1\\n=2\n"
    assert table.to_frame()["=A1"][0] == "=1+1"


def test_a_notebook_shows_names_as_text_and_only_the_first_rows():
    shown = Table({"<i>": ["<b>A & $x_</b>"] * 5000})._repr_html_()
    assert "<b>" not in shown and "<i>" not in shown
    assert shown.count("&lt;b&gt;A &amp; $x_&lt;/b&gt;") == 20 and "5,000 rows" in shown


def test_whatever_a_notebook_holds_shows_a_caption_and_its_table(ibd_stats, comparison):
    spectra = sfs.stats(DEMO / "genotypes.vcf.gz")
    nested = [RELEASED / name for name in ("ibd.json", "ibd-power.json")]
    fits = sfs.fit([spectra, spectra.spectrum(sample_size=8)], model="beta", intervals="none")
    for source in (ibd_stats, spectra, spectra.spectrum(), comparison, api.compare(*nested), fits):
        shown, frame = source._repr_html_(), source.to_frame()
        assert html.escape(source.caption()) in shown.replace("<br>", "\n")
        assert shown.count("</tr>") == 1 + min(len(frame), 20) > 1
    assert all(name in str(fits) for name in fits)
