"""One set of calls in every format, written by other projects' code wherever they have a writer."""

import shutil
import warnings
from contextlib import contextmanager
from typing import NamedTuple

import bed_reader
import numpy as np
import pgenlib
import pysam.bcftools


class Calls(NamedTuple):
    samples: list
    chromosomes: np.ndarray
    positions: np.ndarray
    alleles: np.ndarray  # [site, sample, 2]: 0 for A, 1 for G, and -1 if missing
    cm: np.ndarray

    @property
    def ids(self):
        return [f"rs{i}" for i in range(len(self.positions))]

    def copies(self, of, missing):
        return np.where(self.alleles[..., 0] < 0, missing, (self.alleles == of).sum(axis=2))


def _table(path, rows, header=""):
    path.write_text(header + "".join("\t".join(map(str, row)) + "\n" for row in rows))
    return path


def vcf(path, x):
    contigs = "".join(f"##contig=<ID={name}>\n" for name in dict.fromkeys(x.chromosomes))
    header = (
        f'##fileformat=VCFv4.2\n{contigs}##FORMAT=<ID=GT,Number=1,Type=String,Description="">\n'
    )
    header += (
        "\t".join(["#CHROM\tPOS\tID\tREF\tALT\tQUAL\tFILTER\tINFO\tFORMAT", *x.samples]) + "\n"
    )
    letters = np.array(["0", "1", "."], object)[x.alleles]
    rows = zip(x.chromosomes, x.positions, letters[..., 0] + "|" + letters[..., 1])
    return _table(path, ([c, p, *".AG...", "GT", *calls] for c, p, calls in rows), header)


def bcf(path, text):
    path.write_bytes(pysam.bcftools.view("-Ob", str(text)))
    pysam.bcftools.index("-f", str(path))
    return path


@contextmanager
def _quiet():
    """bio2zarr uses names that the newest zarr deprecates."""
    with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
        yield


@_quiet()
def vcz(path, indexed, **options):
    from bio2zarr import vcf

    vcf.convert([indexed], path, **options)
    return path


def zipped(path, folder):
    return shutil.move(shutil.make_archive(str(path), "zip", folder), path)


def bed(path, x):
    variants = {"chromosome": x.chromosomes, "bp_position": x.positions, "cm_position": x.cm}
    alleles = {"allele_1": ["G"] * len(x.cm), "allele_2": ["A"] * len(x.cm)}
    copies = x.copies(1, -127).T.astype(np.int8)
    bed_reader.to_bed(path, copies, {"iid": x.samples, **variants, **alleles}, num_threads=1)
    return path


def pgen(path, x):
    sizes = len(x.samples), len(x.positions)
    with pgenlib.PgenWriter(bytes(path), *sizes, False, hardcall_phase_present=True) as file:
        alleles = np.where(x.alleles < 0, -9, x.alleles).astype(np.int32)
        file.append_alleles_batch(alleles.reshape(sizes[1], -1), all_phased=True)
    header = "".join(f'##contig=<ID=unused{i},note="a "b", c">\n' for i in range(1200))
    rows = ([*row[:3], "A", "G", row[3]] for row in zip(x.chromosomes, x.positions, x.ids, x.cm))
    _table(path.with_suffix(".pvar"), rows, header + "#CHROM\tPOS\tID\tREF\tALT\tCM\n")
    _table(path.with_suffix(".psam"), ([name, "NA"] for name in x.samples), "#IID\tSEX\n")
    return path


def ped(path, x):
    letters = np.array(["A", "G", "0"])[x.alleles].transpose(1, 0, 2)
    _table(path.with_suffix(".map"), zip(x.chromosomes, x.ids, x.cm, x.positions))
    return _table(
        path, (["f", name, 0, 0, 0, -9, *a.ravel()] for name, a in zip(x.samples, letters))
    )


def eigenstrat(path, x, packing=None):
    rows = zip(x.ids, x.chromosomes, x.cm / 100, x.positions)
    _table(path.with_suffix(".snp"), ([*row, "A", "G"] for row in rows))
    _table(path.with_suffix(".ind"), ([name, "U", name[0]] for name in x.samples))
    if packing is None:
        return _table(path, (["".join(map(str, row))] for row in x.copies(0, 9)))
    copies = x.copies(0, 3).T if packing == "TGENO" else x.copies(0, 3)
    rows = [np.packbits(np.column_stack([row >> 1, row & 1])).tobytes() for row in copies]
    rows = [row.ljust(48, b"\0") for row in rows]
    header = f"{packing} {len(x.samples):7} {len(x.positions):7} 1f 2e".encode()
    path.write_bytes(
        header.ljust(48 if packing == "TGENO" else len(rows[0]), b"\0") + b"".join(rows)
    )
    return path
