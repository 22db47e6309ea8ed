"""A study's stored results."""

import copy
import os
import warnings
from collections.abc import Iterable, Mapping
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

import pandas as pd

from langbench.api.selection import Labels, Names, Selection
from langbench.errors import InputError, Stopped
from langbench.parts.findings import Findings
from langbench.parts.study import StudyKind
from langbench.registry import Registry
from langbench.store import database
from langbench.store.columns import frame
from langbench.store.rows import RETRIED
from langbench.store.sessions import Session, latest_sessions, stored_labels
from langbench.studies.labels import Methods
from langbench.wording import nearest

if TYPE_CHECKING:
    from langbench.report.contents import Report

_POINT = ("problem", "method", "budget", "dataset", "replicate")
"""The columns by which a row of a kind's table is matched with the runs behind it."""


class Results:
    """The study that was last run in a folder, as it stood when it was loaded.

    Get one from `run`, `load` or `merge`.

    Parameters
    ----------
    folder : Path
        The results folder. It is kept as the attribute `folder`.
    registry : Registry
        The plugins that are loaded.

    Attributes
    ----------
    kind : str
        The name of the study kind.
    study : str
        The text of the study file.
    provenance : mapping
        The versions and machines that made the runs.
    rows : pandas.DataFrame
        Every stored measurement, from which the tables are made.
    missing : int
        How many of the study's runs are still to do.
    """

    def __init__(self, folder: Path, registry: Registry) -> None:
        stored = database.read(folder)
        self.folder = folder
        self.kind: str = stored.kind
        self.study: str = stored.study
        self.provenance: Mapping[str, Any] = stored.provenance
        self.rows = frame(stored.columns)
        self.missing: int = stored.planned - len(self.rows)
        self._registry = registry
        self._all_rows = self.rows
        self._sessions = latest_sessions(folder)
        self._chosen: Selection | None = None

    @property
    def runs(self) -> pd.DataFrame:
        """The table with a row for each run."""
        return self.table("runs")

    @property
    def summary(self) -> pd.DataFrame:
        """The table that sums up the replicates of each point."""
        return self.table("summary")

    @property
    def rates(self) -> pd.DataFrame:
        """The table of fitted rates, if the study's kind has one."""
        return self.table("rates")

    @property
    def levels(self) -> pd.DataFrame:
        """The table of multilevel terms, if the study's kind has one."""
        return self.table("levels")

    def table(self, name: str) -> pd.DataFrame:
        """Get a table by name.

        Parameters
        ----------
        name : str
            A table of the study's kind, or "rows".

        Returns
        -------
        pandas.DataFrame
            The table.

        Raises
        ------
        InputError
            If there is no such table, or the plugin that makes it is not loaded.
        """
        if name == "rows":
            return self.rows
        if name not in self._tables:
            raise InputError(f"the {self.kind} study has no table {name!r}. It has {', '.join(self._tables)} and rows.")
        return self._tables[name]

    @property
    def failures(self) -> int:
        """How many runs failed or timed out."""
        return int(self.rows["status"].isin(RETRIED).sum())

    @cached_property
    def findings(self) -> Findings:
        """The verdict and the figures, as plain descriptions, with methods under their labels."""
        findings = _findings(self._kind, self.rows, self._tables, self._selection)
        return replace(findings, warnings=[*self._cautions(), *findings.warnings])

    @property
    def verdict(self) -> str:
        """The text that `run` prints."""
        from langbench.report.terminal import verdict_text

        return verdict_text(report_of(self))

    def select(self, methods: Names = (), problems: Names = (), labels: Labels = (), values: Names = ()) -> "Results":
        """Choose what the tables, the verdict, the report and the exports show. The stored study is not changed.

        Parameters
        ----------
        methods, problems : str or iterable of str
            The ones to keep; by default all. A method may be given in any spelling, or by its label.
        labels : mapping
            New names by method, for figures and the verdict. They add to those of the study's [labels].
        values : str or iterable of str
            The values to judge and to draw, in place of each problem's own `values`.

        Returns
        -------
        Results
            Of the chosen runs. Each method keeps the colour and symbol that it has in the whole study.

        Raises
        ------
        InputError
            If the study has no such method, problem or value, or two methods would share a name.
        """
        selection = self._selection.narrowed(methods, problems, labels, values)
        if selection.values and not self._kind.judges_values:
            raise InputError(f"a study of the kind {self.kind} judges every value")
        chosen = copy.copy(self)
        for name in [name for name, member in vars(Results).items() if isinstance(member, cached_property)]:
            vars(chosen).pop(name, None)
        chosen._chosen, chosen.rows = selection, selection.rows(self._all_rows)
        return chosen

    def report(
        self,
        figures: str | None = None,
        *,
        output: str | os.PathLike[str] | None = None,
        figure: str | None = None,
        width: str | None = None,
        title: bool | None = None,
    ) -> Path:
        """Write the page, and figures for a paper.

        Parameters
        ----------
        figures : {"pdf", "svg", "png"}, optional
            Also write each figure in this format, into the folder's figures/.
        output : path, optional
            A file to write in place of the folder's report.html: the page (.html), or one figure (.pdf, .svg or .png).
        figure : str, optional
            The name of the only figure to write. For `output` it defaults to the first.
        width : str, optional
            Of each figure: "column", "page", or a length in mm, cm, in or pt. Text is then set in 8 points.
        title : bool, optional
            True heads each figure with its title. False also drops the title of a lone panel.

        Returns
        -------
        Path
            The page, or `output`.

        Raises
        ------
        InputError
            If an argument is not valid, or the figure has nothing to draw.
        Stopped
            If a file cannot be written.
        """
        from langbench.report.files import OutputRequest, older_formats

        path = self.folder / "report.html" if output is None else Path(output).expanduser()
        request = OutputRequest.checked(self._report, path, figures, figure, width, title)
        try:
            request.write(self.folder / "figures")
        except OSError as error:
            cause = f"cannot write {error.filename}: {error.strerror}." if error.filename else str(error)
            raise Stopped(f"{cause} The runs are stored, and `langbench report` tries again.") from None
        for format in older_formats(self._report, self.folder / "figures", than=self.folder / database.FILE):
            warnings.warn(
                f"the {format} files in {self.folder / 'figures'} are older than the runs. "
                f"Draw them again with `langbench report --figures {format}`.",
                stacklevel=2,
            )
        return path

    def export(self, format: str = "csv", table: str | None = None) -> str | bytes:
        """A table for programs, or the verdict and the ranking for a paper.

        Parameters
        ----------
        format : {"csv", "json", "parquet", "latex", "markdown"}
        table : str, optional
            For the first three, a table of the kind: by default `summary`. For the others, the name of some of the
            ranking's tables, such as "gradients": by default all.

        Returns
        -------
        str or bytes
            Bytes for Parquet. Where methods have labels, a table gains the column `label`.

        Raises
        ------
        InputError
            If the format or the table is unknown.
        """
        from langbench.report.export import DATA_FORMATS, RANKING_FORMATS, for_paper

        if format in DATA_FORMATS:
            data = self.table(table or "summary")
            if self._selection.labels and "method" in data and "label" not in data:
                data = data.assign(label=self._selection.renamed(data)["method"])
            return DATA_FORMATS[format](data)
        if format not in RANKING_FORMATS:
            raise InputError(f"unknown format {format!r}. {nearest(str(format), [*DATA_FORMATS, *RANKING_FORMATS])}")
        return RANKING_FORMATS[format](for_paper(self._report, None if table == "summary" else table))

    def __repr__(self) -> str:
        return f"<Results of the {self.kind} study in {self.folder}: {len(self.rows):,} runs>"

    def _repr_html_(self) -> str:
        from langbench.report.page import notebook_html

        return notebook_html(self._report)

    def _unfinished(self) -> str:
        planned = self.missing + len(self._all_rows)
        return f"The study is unfinished: {self.missing:,} of its {planned:,} runs are to do."

    def _cautions(self) -> list[str]:
        return [self._unfinished()] * bool(self.missing) + self.provenance.get("notes", [])

    @cached_property
    def _selection(self) -> Selection:
        if self._chosen:
            return self._chosen
        names = self.rows.reindex(columns=["method", "scheme", "estimator"]).astype("str").drop_duplicates()
        methods = Methods(cast(Any, names.to_dict("records")), self._registry)
        problems = self.rows["problem"].unique().tolist()
        labels = methods.labelled(stored_labels(Session(self.study, self.provenance)))
        return Selection(methods, problems, methods.names, problems, labels)

    @cached_property
    def _kind(self) -> type[StudyKind]:
        if "study" not in self._registry.kinds_of(self.kind):
            raise InputError(
                f"{self.folder} holds a study of the kind {self.kind!r}, whose plugin is not loaded. If you trust it, "
                "install it or name its file with --plugin. The table `rows` needs no plugin."
            )
        return cast(type[StudyKind], self._registry.find("study", self.kind))

    @cached_property
    def _tables(self) -> Mapping[str, pd.DataFrame]:
        return _with_cpus(self._kind.tables(self.rows.copy(deep=False)), self.rows)

    @cached_property
    def _report(self) -> "Report":
        from langbench.report.contents import Report

        selection, stored = self._selection, len(self._all_rows)
        report = Report(
            self.findings,
            selection.renamed(self.rows),
            self.provenance,
            self.study,
            self._sessions,
            done=stored / (stored + self.missing),
            cautions=self._cautions(),
            choice=selection.sentence,
            uses_seconds=self._kind.uses_seconds,
        )
        if selection.whole:
            return report
        everything = replace(selection, methods=selection.known.names, problems=selection.known_problems, labels={})
        findings = _findings(self._kind, self._all_rows, self._kind.tables(self._all_rows.copy(deep=False)), everything)
        known_styles = replace(report, findings=findings).styles
        labelled = {
            selection.labels.get(method, method): known_styles[method]
            for method in selection.methods
            if method in known_styles
        }
        return replace(report, known_styles=known_styles | labelled)


def report_of(results: Results) -> "Report":
    """The contents of the results' report, for the command line."""
    return results._report


def _findings(
    kind: type[StudyKind], rows: pd.DataFrame, tables: Mapping[str, pd.DataFrame], selection: Selection
) -> Findings:
    renamed = {name: selection.renamed(table) for name, table in tables.items()}
    return kind.findings(
        selection.renamed(rows), renamed | {"method_names": renamed.get("method_names", selection.names())}
    )


def _with_cpus(tables: Mapping[str, pd.DataFrame], rows: pd.DataFrame) -> Mapping[str, pd.DataFrame]:
    """Where methods ran on several kinds of CPU, each table of methods gains `cpu`: the kinds behind each row."""
    timed = rows[[key for key in (*_POINT, "cpu") if key in rows]]
    timed = timed[(rows["status"] == "ok") & rows.reindex(columns=["method"])["method"].notna()].dropna(subset="cpu")
    if timed["cpu"].nunique() < 2:
        return tables
    marked = dict(tables)
    for name, table in tables.items():
        if "method" in table and "cpu" not in table:
            keys = [key for key in _POINT if key in table and key in timed]
            cpus = timed[[*keys, "cpu"]].drop_duplicates().sort_values("cpu").groupby(keys)["cpu"].agg("; ".join)
            marked[name] = table.join(cpus, on=keys) if len(table) else table
    return marked


def load(folder: str | os.PathLike[str], plugins: Iterable[str | os.PathLike[str]] = ()) -> Results:
    """Open a results folder, even while its study runs. No code in the folder or named by its study is run.

    Parameters
    ----------
    folder : path
    plugins : iterable of path
        Needed only where the study's kind comes from a plugin file.

    Returns
    -------
    Results
        With a warning if the study is unfinished.

    Raises
    ------
    InputError
        If the folder holds no results, or its store is damaged.
    """
    results = Results(Path(folder).expanduser(), Registry.load(plugins))
    if results.missing:
        warnings.warn(results._unfinished(), stacklevel=2)
    return results
