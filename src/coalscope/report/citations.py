"""The papers that an analysis rests on."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Citation:
    short: str  # as a methods paragraph names it
    authors: str
    title: str
    source: str
    doi: str = ""

    @property
    def year(self) -> str:
        return self.short[-4:]

    def __str__(self) -> str:
        return self.short


RINGBAUER = Citation(
    "Ringbauer et al. 2017",
    "Ringbauer H, Coop G, Barton NH",
    "Inferring recent demography from isolation by distance of long shared sequence blocks",
    "Genetics 205:1335-1351",
    "10.1534/genetics.116.196220",
)
AL_ASADI = Citation(
    "Al-Asadi et al. 2019",
    "Al-Asadi H, Petkova D, Stephens M, Novembre J",
    "Estimating recent migration and population-size surfaces",
    "PLoS Genetics 15:e1007908",
)
RALPH_COOP = Citation(
    "Ralph & Coop 2013",
    "Ralph P, Coop G",
    "The geography of recent genetic ancestry across Europe",
    "PLoS Biology 11:e1001555",
    "10.1371/journal.pbio.1001555",
)
TWO_LOCUS = Citation(
    "Ragsdale & Gravel 2019",
    "Ragsdale AP, Gravel S",
    "Models of archaic admixture and recent history from two-locus statistics",
    "PLoS Genetics 15:e1008204",
)
UNPHASED = Citation(
    "Ragsdale & Gravel 2020",
    "Ragsdale AP, Gravel S",
    "Unbiased estimation of linkage disequilibrium from unphased data",
    "Molecular Biology and Evolution 37:923-932",
)
HELD_OUT = Citation(
    "Varin & Vidoni 2005",
    "Varin C, Vidoni P",
    "A note on composite likelihood inference and model selection",
    "Biometrika 92:519-528",
)
NON_NESTED = Citation(
    "Vuong 1989",
    "Vuong QH",
    "Likelihood ratio tests for model selection and non-nested hypotheses",
    "Econometrica 57:307-333",
)
GODAMBE = Citation(
    "Coffman et al. 2016",
    "Coffman AJ, Hsieh PH, Gravel S, Gutenkunst RN",
    "Computationally efficient composite likelihood statistics for demographic inference",
    "Molecular Biology and Evolution 33:591-593",
    "10.1093/molbev/msv255",
)
DEMES = Citation(
    "Gower et al. 2022",
    "Gower G, Ragsdale AP, Bisschop G, et al.",
    "Demes: a standard format for demographic models",
    "Genetics 222:iyac131",
    "10.1093/genetics/iyac131",
)
BIRKNER_BLATH = Citation(
    "Birkner & Blath 2021",
    "Birkner M, Blath J",
    "Genealogies and inference for populations with highly skewed offspring distributions",
    "In Probabilistic Structures in Evolution, EMS Press, 151-178",
    "10.4171/ECR/17-1/8",
)
SCHWEINSBERG = Citation(
    "Schweinsberg 2003",
    "Schweinsberg J",
    "Coalescent processes obtained from supercritical Galton-Watson processes",
    "Stochastic Processes and their Applications 106:107-139",
    "10.1016/S0304-4149(03)00028-0",
)
ELDON_WAKELEY = Citation(
    "Eldon & Wakeley 2006",
    "Eldon B, Wakeley J",
    "Coalescent processes when the distribution of offspring number among individuals is highly "
    "skewed",
    "Genetics 172:2621-2633",
    "10.1534/genetics.105.052175",
)
KOSKELA = Citation(
    "Koskela 2018",
    "Koskela J",
    "Multi-locus data distinguishes between population growth and multiple merger coalescents",
    "Statistical Applications in Genetics and Molecular Biology 17:20170011",
)

_ALL = [x for x in [*globals().values()] if isinstance(x, Citation)]


def cited(text: str) -> list[Citation]:
    """The papers that a text names, by author."""
    return sorted((x for x in _ALL if x.short in text), key=lambda x: x.short)
