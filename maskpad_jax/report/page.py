"""A self-contained HTML page of tables and figures."""

import base64
import dataclasses
import io
import warnings
from collections.abc import Sequence
from typing import Any

import jinja2
import matplotlib.rcsetup
from etils import epath
from matplotlib.figure import Figure

from maskpad_jax import run_folder
from maskpad_jax.io import storage
from maskpad_jax.jobs import log
from maskpad_jax.text_tables import Table

DPI = 150
_FORMATS: dict[str, Any] = {"pdf": {}, "png": {"pil_kwargs": {"compress_level": 2}}}
RATES_EXPLAINED = (
    "APCER is the share of attacks that are accepted, BPCER the share of live faces that are "
    "rejected, and ACER their mean. Lower is better."
)
# A decorator for whatever draws. Users' names are never read as TeX, and PDFs embed TrueType,
# as publishers ask.
styled = matplotlib.rc_context({
    "text.parse_math": False,
    "pdf.fonttype": 42,
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.titlesize": 10,
    "legend.frameon": False,
    "axes.prop_cycle": matplotlib.rcsetup.cycler(
        color=["#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#555555"]
    ),
})  # fmt: skip


@dataclasses.dataclass(frozen=True)
class Plot:
    name: str  # of its files
    title: str
    figure: Figure
    caption: str = ""

    def save(self, folder: epath.Path) -> bytes:
        """Writes it as a PDF and a PNG, and returns the PNG."""
        for kind, options in _FORMATS.items():
            self.figure.savefig(content := io.BytesIO(), format=kind, dpi=DPI, **options)
            self.figure.set_layout_engine("none")  # Laying it out takes as long as drawing.
            storage.write_whole(folder / f"{self.name}.{kind}", content.getvalue())
        return content.getvalue()


def panels(
    rows: int, columns: int, width: float = 9, height: float = 3.2, **kwargs: Any
) -> tuple[Figure, Any]:
    """A figure and its grid of axes, without pyplot's global state."""
    figure = Figure((width, height), layout="constrained")
    return figure, figure.subplots(rows, columns, squeeze=False, **kwargs)


@dataclasses.dataclass(frozen=True)
class Page:
    title: str
    headline: str
    notes: Sequence[str]
    parts: Sequence[Table | Plot]
    links: dict[str, str] = dataclasses.field(default_factory=dict)
    explanation: str = ""  # of the headline
    facts: dict[str, str] = dataclasses.field(default_factory=dict)  # for the first screen

    def write_as_report(self, folder: epath.Path) -> None:
        self.write(folder / run_folder.REPORT, folder / "figures")
        log.info(f"Wrote {folder / run_folder.REPORT}")

    @styled
    def write(self, file: epath.Path, figures: epath.Path) -> None:
        """Writes the page, and each of its figures as a PDF and a PNG under `figures`."""
        plots = [part for part in self.parts if isinstance(part, Plot)]
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Glyph")  # a script that the font lacks
            images = {plot.name: base64.b64encode(plot.save(figures)).decode() for plot in plots}
        loader = jinja2.PackageLoader("maskpad_jax.report")
        templates = jinja2.Environment(loader=loader, autoescape=True, trim_blocks=True)
        template = templates.get_template("page.html")
        storage.write_whole(file, template.render(page=self, images=images))
