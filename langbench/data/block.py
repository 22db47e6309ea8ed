"""The fast path for a long file: Arrow reads each block of lines that holds nothing unusual."""

import io
from collections.abc import Mapping, Sequence

import numpy as np

from langbench.data.cells import BadCell, Cells
from langbench.data.layout import Layout
from langbench.data.levels import Levels
from langbench.data.options import DataOptions
from langbench.parts.base import Array


def read_block(
    lines: list[str], layout: Layout, indices: Sequence[int], levels: Mapping[int, Levels], options: DataOptions
) -> Array | None:
    """The complete rows of the block; None unless every line is one ordinary row."""
    import pyarrow as pa
    from pyarrow import csv

    text = "".join(lines)
    if text.count('"') % 2 or not layout.sep.isascii():
        return None
    names = [str(index) for index in range(len(layout.header))]
    chosen = [names[index] for index in indices]
    text_type = pa.dictionary(pa.int32(), pa.string())
    try:
        table = csv.read_csv(
            io.BytesIO(text.encode()),
            csv.ReadOptions(column_names=names, use_threads=False, block_size=4 * len(text)),
            csv.ParseOptions(delimiter=layout.sep),
            csv.ConvertOptions(
                include_columns=chosen,
                column_types={name: text_type if at in levels else pa.float64() for at, name in enumerate(chosen)},
                null_values=["", "NA", *options.missing],
                decimal_point=options.decimal,
            ),
        )
    except pa.ArrowInvalid:
        return None
    values, codes = np.empty((len(table), len(chosen)), order="F"), Cells(options).codes
    for position, column in enumerate(table.columns):
        if position not in levels:
            values[:, position] = column.to_numpy()
            values[np.isin(values[:, position], codes), position] = np.nan
            continue
        cells = column.combine_chunks()
        spellings = cells.dictionary.to_pylist()
        if len(table) != len(lines) or '"' in "".join(spellings):
            return None
        try:
            values[:, position] = np.array(list(map(levels[position].code, spellings)))[cells.indices.to_numpy()]
        except BadCell:
            return None
    if len(values) != len(lines) or np.isinf(values).any():
        return None
    incomplete = np.isnan(values).any(axis=1)
    for row in np.flatnonzero(incomplete):
        if not options.drop_missing or not lines[row].strip(f'{layout.sep} "\r\n'):  # an empty row is not counted
            return None
    return values[~incomplete] if incomplete.any() else values
