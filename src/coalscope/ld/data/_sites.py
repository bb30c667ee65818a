"""What is counted one site at a time."""

from numba import uint64

from coalscope.core.arrays import FloatArray, IntArray
from coalscope.core.compiling import kernel


@kernel
def project(genotypes: IntArray, choose: FloatArray, out: FloatArray) -> None:
    """out[site, k] becomes the chance of k derived alleles, on drawing one from each of m people.

    genotypes[site] counts the people with 0, 1 and 2 copies; choose[n, j] is n choose j. A site
    with too few people called stays zero. Taking one allele from each is right under inbreeding.
    """
    m = out.shape[1] - 1
    for s in range(len(genotypes)):
        none, one, two, chances = genotypes[s, 0], genotypes[s, 1], genotypes[s, 2], out[s]
        if none + one + two < m:
            continue
        scale = 1 / choose[none + one + two, m]
        for drawn in range(min(one, m), -1, -1):  # Horner's rule: each heterozygote is a coin toss
            for k in range(m, 0, -1):
                chances[k] = (chances[k] + chances[k - 1]) / 2
            chances[0] /= 2
            for k in range(min(two, m - drawn) + 1):
                chances[k] += (
                    scale * choose[one, drawn] * choose[two, k] * choose[none, m - drawn - k]
                )


@kernel
def add_spacing(
    bounds: IntArray,
    block: IntArray,
    r: FloatArray,
    h: FloatArray,
    running: FloatArray,
    out: FloatArray,
) -> None:
    """Add to out[block, population, cell] each pair's product of h, and that times its distance.

    `bounds` are those of the left sites. running[population, t] sums h, and h r, over the sites
    before t.
    """
    for a in range(len(running)):
        sums = running[a]
        for s in range(len(bounds)):
            row = out[block[s], a]
            for cell in range(len(row)):
                first, last = uint64(bounds[s, cell]), uint64(bounds[s, cell + 1])
                if first < last:
                    partners = sums[last, 0] - sums[first, 0]
                    row[cell, 0] += h[s, a] * partners
                    row[cell, 1] += h[s, a] * (sums[last, 1] - sums[first, 1] - r[s] * partners)
