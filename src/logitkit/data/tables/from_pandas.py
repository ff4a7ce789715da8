"""What pandas notes beside an Arrow table's columns: its index, its categories and its periods."""

import pyarrow as pa

from .table import in_declared_order, to_arrow


def with_pandas_notes(table: pa.Table) -> tuple[pa.Table, list[str]]:
    """The table as the DataFrame would have given it, and the columns that only label its rows."""
    if not (notes := table.schema.pandas_metadata):
        return table, []
    import pandas as pd

    positions = {name: position for position, name in enumerate(table.column_names)}
    for note in (note for note in notes["columns"] if note["field_name"] in positions):
        name, position = note["field_name"], positions[note["field_name"]]
        # The notes outlive a column that was replaced, so its own type must agree with them.
        column, field, kind = table.column(position), table.field(position), str(note["numpy_type"])
        if pa.types.is_dictionary(field.type) and note["pandas_type"] == "categorical":
            if isinstance(field.type.value_type, pa.BaseExtensionType):  # Such as the bands of pandas.cut.
                column = pa.chunked_array([_with_text_levels(chunk) for chunk in column.chunks])
            column = in_declared_order(column)
        elif kind.startswith(("period", "interval")) and _is_extension(field):
            column = to_arrow(pd.Series(pd.api.types.pandas_dtype(kind).__from_arrow__(column)), name)
        else:
            continue
        table = table.set_column(position, name, column)
    index = [name for name in notes["index_columns"] if isinstance(name, str) and name in positions]
    if "__index_level_0__" in index and "index" not in positions:
        return table.rename_columns({"__index_level_0__": "index"}), [*index, "index"]
    return table, index


def _with_text_levels(chunk: pa.DictionaryArray) -> pa.DictionaryArray:
    return pa.DictionaryArray.from_arrays(chunk.indices, [str(level) for level in chunk.dictionary.to_pandas()])


def _is_extension(field: pa.Field) -> bool:
    """Until pandas has registered its types, only the field's metadata tells."""
    return isinstance(field.type, pa.BaseExtensionType) or b"ARROW:extension:name" in (field.metadata or {})
