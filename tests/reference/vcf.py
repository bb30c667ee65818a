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


def call(keys, text):
    """A call's alleles, depth, allele depths and phase set; and why it is in doubt, if it is."""
    fields = dict(zip(keys.split(":"), text.split(":")))
    alleles = [-1 if x == "." else int(x) for x in re.split("[/|]", fields["GT"])]
    dp, ad, pl, ps = (
        [-1 if x == "." else int(x) for x in fields.get(key, ".").split(",")]
        for key in ("DP", "AD", "PL", "PS")
    )
    doubt = None
    if dp == [0] or any(max(x) == 0 and x.count(0) >= 2 for x in (ad, pl)):
        doubt = "without reads"
    if fields.get("FT", ".") not in (".", "PASS"):
        doubt = "failed their own filter"
    depth = dp[0] if dp[0] >= 0 or ad[0] < 0 else sum(x for x in ad if x > 0)
    return alleles, depth, [*ad, -1, -1], max(ps[0], 0), doubt if max(alleles) >= 0 else None
