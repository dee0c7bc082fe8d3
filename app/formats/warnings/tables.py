"""Warnings about a table, and about a task's rows."""

TEMPLATES: dict[str, str] = {
    # The file and its rows.
    "windows_1252": "The file is not UTF-8, so it was read as Windows-1252. `encoding` overrides that.",
    "repeated_header": "Skipped {rows:row/rows} with the same cells as the header.",
    "total_left_out": "Left out row {row}, which holds totals.",
    "ungrouped_rows": "Left out {rows:row/rows} with no value in {column!r}.",
    "more_table_warnings": "The table has {count:more warning/more warnings}.",
    # Columns.
    "unnamed_column": "Left out column {position}, which has no name and is probably an exported index.",
    "id_left_out": (
        "Left out {columns!r} as an id, since every row has a different value. Name it in `id` to identify "
        "rows by it, or `rename` it to use it as a feature."
    ),
    "extra_columns": "Left out {columns!r}, which the earlier rows lack. To add a column, replace the rows.",
    "unused_map": "`value_map` or `label_map` matched no value in {columns!r}.",
    "numbers_and_text": "In {columns!r}, numbers and text are mixed, so they were read as categories.",
    "padded_codes": (
        "In {columns!r}, numbers come with and without leading zeros, so they were read as categories."
    ),
    "padded_numbers": (
        "In {columns!r}, numbers have leading zeros. If they are codes, name the column in `categorical`."
    ),
    "percentages": "In {columns!r}, percentages were read as fractions: 50% is 0.5.",
    "units_dropped": (
        "In {columns!r}, amounts were read as numbers without their unit, and durations as hours. Later rows "
        "must have the same unit, or none."
    ),
    "short_years": "Column {column!r} has years of two digits, which were read as {first} to {last}.",
    "many_categories": (
        "In {columns!r}, most rows have a different category. Leave out ids and free text with `ignore`."
    ),
    "spellings_joined": (
        "Column {column!r} has the similar spellings {values!r}, which were merged. To keep them apart, name "
        "the column in `categorical`."
    ),
    "spellings_apart": (
        "Column {column!r} has the similar spellings {values!r}, which were kept apart. To merge them, use "
        "`value_map`."
    ),
    # Values.
    "missing_code": (
        "Column {column!r} has {code:.10g}, which was read as a missing value. "
        "If it is a real value, give the column an empty list in `missing_values`."
    ),
    "far_outside": (
        "Column {column!r} has values far outside the known range, {low:g} to {high:g}, such as {value:g} "
        "in row {row}."
    ),
    "column_gone_empty": "In {columns!r}, every cell is empty, though the task has values.",
    "unseen_categories": (
        "Column {column!r} has a category that the model has never seen, in {rows:row/rows}: {values!r}."
    ),
    "unseen_sites": (
        "Column {column!r} names a site that the model has never seen, in {rows:row/rows}: {values!r}. "
        "It gets the prediction for a typical site."
    ),
    # Labels and tasks.
    "unknown_labels": "The model does not know the label {labels!r}.",
    "unlabelled_left_out": "Left out {rows:row/rows} with no label.",
    "unlabelled_kept": "The task keeps {rows:row/rows} with no label, to be labelled later.",
    "new_classes": "The label {labels!r} is a class that the task did not have.",
    "repeated_rows": (
        "{count:id/ids} came more than once with the same values, and each was kept once: {ids!r}."
    ),
    "no_label_named": "No 'label' was named, so every column is a feature and no row is labelled.",
    "no_rows_yet": "The task has no rows yet. The first table that you add will define its columns.",
}
