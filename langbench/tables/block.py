"""The quick way through a long file: Arrow reads each block of lines that holds nothing unusual."""

import io
from collections.abc import Sequence

import numpy as np

from langbench.parts.base import Array
from langbench.tables.layout import Layout
from langbench.tables.options import DataOptions


def read_block(lines: list[str], layout: Layout, indices: Sequence[int], options: DataOptions) -> Array | None:
    """The complete rows of the block; None unless every line is one ordinary row."""
    import pyarrow as pa
    from pyarrow import csv

    text = "".join(lines)
    if text.count('"') % 2 or not layout.sep.isascii():
        return None
    names = [str(index) for index in range(len(layout.header))]
    chosen = [names[index] for index in indices]
    try:
        table = csv.read_csv(
            io.BytesIO(text.encode()),
            csv.ReadOptions(column_names=names, use_threads=False, block_size=4 * len(text)),
            csv.ParseOptions(delimiter=layout.sep),
            csv.ConvertOptions(
                include_columns=chosen,
                column_types=dict.fromkeys(chosen, pa.float64()),
                null_values=["", "NA"],
                decimal_point=options.decimal,
            ),
        )
    except pa.ArrowInvalid:
        return None
    values = np.column_stack([column.to_numpy() for column in table.columns])
    if len(values) != len(lines) or np.isinf(values).any():
        return None
    incomplete = np.isnan(values).any(axis=1)
    for row in np.flatnonzero(incomplete):
        if not options.drop_missing or not lines[row].strip(f'{layout.sep} "\r\n'):  # an empty row is not counted
            return None
    return values[~incomplete]
