"""What pandas notes beside an Arrow table's columns: its index, its categories and its periods."""

import pyarrow as pa

from .table import in_declared_order, to_arrow


def with_pandas_notes(table: pa.Table) -> tuple[pa.Table, list[str]]:
    """The table as the DataFrame would have given it, and the columns that only label its rows."""
    if not (notes := table.schema.pandas_metadata):
        return table, []
    positions = {name: position for position, name in enumerate(table.column_names)}
    for note in (note for note in notes["columns"] if note["field_name"] in positions):
        name, position = note["field_name"], positions[note["field_name"]]
        column = table.column(position)
        if str(note["numpy_type"]).startswith(("period", "interval")):
            series = table.select([position]).to_pandas().reset_index().iloc[:, -1]
            table = table.set_column(position, name, to_arrow(series, name))
        elif note["pandas_type"] == "categorical":  # Parquet keeps the order of text alone.
            is_coded = pa.types.is_dictionary(column.type)
            table = table.set_column(
                position, name, in_declared_order(column) if is_coded else column.dictionary_encode()
            )
    index = [name for name in notes["index_columns"] if isinstance(name, str) and name in positions]
    if "__index_level_0__" in index and "index" not in positions:
        return table.rename_columns({"__index_level_0__": "index"}), [*index, "index"]
    return table, index
