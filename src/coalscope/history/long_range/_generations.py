"""Powers of the matrix of one generation, with their slopes, by repeated squaring."""

from coalscope.core.arrays import FloatArray, IntArray
from coalscope.core.compiling import kernel


@kernel
def _multiply(left: FloatArray, right: FloatArray, out: FloatArray) -> None:
    """Each is [(matrix, slope), row, column, c]. Rows 3 and 4 are 0 left of the diagonal."""
    for i in range(5):
        for j in range(i if i >= 3 else 0, 5):
            for c in range(out.shape[3]):
                out[0, i, j, c] = out[1, i, j, c] = 0
            for k in range(i if i >= 3 else 0, max(j + 1, 3)):
                for c in range(out.shape[3]):
                    out[0, i, j, c] += left[0, i, k, c] * right[0, k, j, c]
                for c in range(out.shape[3]):
                    out[1, i, j, c] += (
                        left[0, i, k, c] * right[1, k, j, c] + left[1, i, k, c] * right[0, k, j, c]
                    )


@kernel
def raise_to(steps: FloatArray, widths: IntArray) -> None:
    """Raise each steps[cell], which is [(matrix, slope), row, column, c], to its width."""
    for cell in range(len(widths)):
        power, spare, bit = steps[cell].copy(), steps[cell].copy(), 1
        while 2 * bit <= widths[cell]:
            bit *= 2
        while bit := bit // 2:
            _multiply(power, power, spare)
            if widths[cell] & bit:
                _multiply(spare, steps[cell], power)
            else:
                power, spare = spare, power
        out, found = steps[cell].ravel(), power.ravel()
        for i in range(len(out)):
            out[i] = found[i]
