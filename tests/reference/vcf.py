import re
from collections import Counter


def sites(records):
    """(position, alleles) of the usable sites among one chromosome's `vcf_text` records."""
    found = []
    for record in records:
        _, position, ref, alt, passed, *calls = record.split()
        alleles = [-1 if a == "." else int(a) for call in calls for a in re.split("[/|]", call)]
        seen, bases = sorted(set(alleles) - {-1}), [ref, *alt.split(",")]
        if (
            passed in ("PASS", ".")
            and len(seen) == 2
            and all(bases[a] in ["A", "C", "G", "T"] for a in seen)
        ):
            found.append((int(position), [-1 if a < 0 else seen.index(a) for a in alleles]))
    times = Counter(position for position, _ in found)
    return [site for site in found if times[site[0]] == 1]
