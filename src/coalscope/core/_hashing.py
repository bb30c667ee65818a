"""The hash from which kernels make random draws that depend on a key alone."""

from numba import uint64

from coalscope.core.compiling import kernel


@kernel
def mixed(x: int) -> int:
    """SplitMix64's finaliser, of an unsigned number."""
    x = (x ^ (x >> uint64(30))) * uint64(0xBF58476D1CE4E5B9)
    x = (x ^ (x >> uint64(27))) * uint64(0x94D049BB133111EB)
    return x ^ (x >> uint64(31))
