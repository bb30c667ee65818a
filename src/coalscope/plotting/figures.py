"""Figures by name: drawn on a caller's axes, or written as files."""

import io
import logging
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from coalscope.core import storage
from coalscope.core.errors import InputError, choose

if TYPE_CHECKING:
    from matplotlib.axes import Axes

log = logging.getLogger(__name__)

FORMATS = ("svg", "pdf", "png")

# For Chinese, Japanese and Korean names, on Linux, macOS and Windows.
_FALLBACK_FONTS = (
    *("Noto Sans CJK SC", "Noto Sans CJK JP", "Source Han Sans SC", "Source Han Sans"),
    *(
        "WenQuanYi Zen Hei",
        "WenQuanYi Micro Hei",
        "Droid Sans Fallback",
        "IPAexGothic",
        "IPAGothic",
    ),
    *(
        "NanumGothic",
        "Hiragino Sans GB",
        "Hiragino Sans",
        "Apple SD Gothic Neo",
        "Arial Unicode MS",
    ),
    *("Microsoft YaHei", "Yu Gothic", "Malgun Gothic"),
)
_SETTINGS = {
    "font.sans-serif": ["DejaVu Sans", "Helvetica", "Arial"],
    "svg.fonttype": "none",
    "svg.hashsalt": "coalscope",
    "pdf.fonttype": 42,  # TrueType, which journals ask for
    "savefig.dpi": 300,
}
_METADATA: dict[str, Any] = {
    "svg": dict.fromkeys(["Creator", "Date", "Format", "Type"]),
    "pdf": {"CreationDate": None},
    "png": {"Software": storage.FIGURE},
}
_COMMENTS = {"svg": f"<!-- {storage.FIGURE} -->\n", "pdf": f"%{storage.FIGURE}\n"}


@dataclass(frozen=True)
class Figure:
    """What a figure shows, and how to draw it. Nothing is computed until then."""

    title: str
    caption: str
    draw: Callable[["Axes"], None]
    height_inches: float = 3.7
    width_inches: float = 5.0  # text is then legible in one column of a journal, or on a phone

    def render(self, format: str) -> bytes:
        """The content of a file, whatever the caller's matplotlib settings."""
        import matplotlib.figure
        import matplotlib.style

        file = _Signed(_COMMENTS.get(format, "").encode())
        with (
            matplotlib.style.context(["default", _SETTINGS, _fonts(format)]),
            warnings.catch_warnings(record=True) as caught,
        ):
            warnings.filterwarnings("always", "Glyph .* missing|Matplotlib currently does not")
            size = self.width_inches, self.height_inches
            figure = matplotlib.figure.Figure(size, layout="compressed")
            self.draw(figure.add_subplot())
            figure.savefig(file, format=format, metadata=_METADATA[format])
        # Whatever opens an SVG sets its text, and finds a font for any script.
        if format != "svg" and any("Glyph" in str(x.message) for x in caught):
            log.warning("No font here has every letter of a name: install one, or write SVG.")
        return file.getvalue()

    def save(self, path: storage.FilePath) -> None:
        """Write SVG, PDF or PNG, as the name ends. Only an earlier figure is ever replaced."""
        if (format := Path(path).suffix[1:].lower()) not in FORMATS:
            raise InputError("a figure's name must end in .svg, .pdf or .png.", file=path)
        with storage.replacing(path, storage.FIGURE) as file:
            file.write(self.render(format))


def _fonts(format: str) -> dict[str, list[str]]:
    """The installed font families. matplotlib takes each letter from the first that has it."""
    from matplotlib.font_manager import get_font_names

    installed = set(get_font_names() if format != "svg" else ())
    return {"font.family": ["sans-serif", *(x for x in _FALLBACK_FONTS if x in installed)]}


class _Signed(io.BytesIO):
    """Adds a comment as the second line, while a PDF's offsets are still being counted."""

    def __init__(self, comment: bytes) -> None:
        super().__init__()
        self._comment = comment

    def write(self, data: Any) -> int:
        if not (self._comment and b"\n" in (text := bytes(data))):
            return super().write(data)
        super().write(text.replace(b"\n", b"\n" + self._comment, 1))
        self._comment = b""
        return len(text)


def name_among(figures: dict[str, Figure], asked: str | None) -> str:
    """The name of the figure that was asked for, or else of the main one."""
    if not figures:
        raise InputError("there is nothing to draw.")
    return choose("figure", asked or next(iter(figures)), figures)


class Drawable:
    """A mixin for objects that have figures. Subclasses define `figures`."""

    __slots__ = ()

    def figures(self) -> dict[str, Figure]:
        """The figures that these data allow, by name, the main one first."""
        return {}

    def figure(self, name: str | None = None) -> Figure:
        """The figure of this name, or the main one."""
        figures = self.figures()
        return figures[name_among(figures, name)]

    def plot(self, axes: "Axes | None" = None, *, figure: str | None = None) -> "Axes":
        """Draw the main figure, or another of `figures()`, on these axes or in a new window."""
        if isinstance(axes, str):
            raise InputError("the first argument is matplotlib axes.", f"Write figure='{axes}'.")
        chosen = self.figure(figure)
        if axes is None:
            from matplotlib import pyplot

            size = chosen.width_inches, chosen.height_inches
            axes = pyplot.subplots(figsize=size, layout="compressed")[1]
        chosen.draw(axes)
        return axes
