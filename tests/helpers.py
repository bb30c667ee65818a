from pathlib import Path

import coalscope.demo

DATA = Path(__file__).parent / "data"
DEMO = Path(coalscope.demo.__file__).parent / "data"


def vcf_text(samples, records):
    """Records are "CHROM POS REF ALT FILTER CALL CALL ...", separated by spaces."""
    lines = [
        "##fileformat=VCFv4.2",
        '##FORMAT=<ID=GT,Number=1,Type=String,Description="Genotype">',
        "\t".join(["#CHROM\tPOS\tID\tREF\tALT\tQUAL\tFILTER\tINFO\tFORMAT", *samples]),
    ]
    for record in records:
        chrom, pos, ref, alt, passed, *calls = record.split()
        lines.append("\t".join([chrom, pos, ".", ref, alt, ".", passed, ".", "GT", *calls]))
    return "\n".join(lines) + "\n"


def genotype_records(positions, alleles, chromosome="1", separator="|"):
    """Records for alleles[site, sample, copy], where -1 is missing."""
    return [
        f"{chromosome} {position} A C . "
        + " ".join(separator.join("01."[a] for a in call) for call in row)
        for position, row in zip(positions, alleles)
    ]


def landscape_arguments():
    folder = DATA / "ibd_landscape"
    tables = ["--samples", folder / "samples.tsv", "--chromosomes", folder / "chromosomes.tsv"]
    return [folder / "segments.ibd.gz", *tables]
