"""The text of every warning, by its code."""

TEMPLATES: dict[str, str] = {
    # Warnings about a table's file and its rows.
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
        "In {columns!r}, amounts were read as numbers without their unit, and any 1:30 as hours. Later rows "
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
        "Column {column!r} has {code}, which was read as a missing value. "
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
    # Warnings about an uploaded model.
    "one_against_rest": (
        "The model scores each class against the rest. Its probabilities are divided by their sum."
    ),
    "early_stopping": (
        "The model stopped early, so {used:,} trees of {trees:,} were read, as XGBoost's scikit-learn "
        "classes do. Booster.predict uses all of them unless it is given iteration_range."
    ),
    "custom_loss": (
        "The model has a custom loss, so its file names no link function. It was read with the link {link}. "
        "For two classes, send `classes` to use the logistic link. Send `check` to verify it."
    ),
    "no_leaf_counts": (
        "The {format} file does not record how many rows reached each leaf, so similarity is less exact."
    ),
    "no_missing_direction": (
        "The ONNX trees do not say where missing values go. Unless an imputer fills them, they take the "
        "false branch of every split, as in onnxruntime. Send `check` to compare with the original model."
    ),
    "pmml_no_prediction": (
        "The PMML trees give no prediction for some rows, such as those with a missing value in {features}. "
        "The source sends a missing value to the child with more rows."
    ),
    "pmml_output": "The source predicts the PMML model's output {output!r}.",
    "pmml_probability": "The PMML model predicts one probability. It was read as the probability of class 1.",
    "unnamed_inputs": (
        "The model's inputs have no names, so they are x0, x1 and so on. To name them, list them in order in "
        "`columns`."
    ),
    "classes_not_in_model": (
        "The model lacks these classes of the table: {classes!r}. Their rows are left out."
    ),
    "features_not_in_table": "The table lacks these features of the model: {features!r}.",
    # Warnings about training, and about how sources align with a task.
    "no_usable_source": "No source could be used, so the model was trained on the task's rows alone.",
    "source_other_unit": (
        "{sources} could not use {names}, which the task seems to have in another unit. Convert the source "
        "with `units`."
    ),
    "source_other_coding": (
        "{sources} could not use {names}, which the task has with other categories or with another type. "
        "Match the categories with `value_map`, or name columns of codes in `categorical`."
    ),
    "source_unknown_categories": (
        "{sources} did not know the category of {names} in many of the task's rows. If the categories are "
        "only named differently, use `value_map`."
    ),
    "source_similar_names": (
        "{sources} could not use {names}, which the task may have under a similar name. Use `rename`, or for "
        "dummy columns name the task's column in `categorical`."
    ),
    "source_unknown_classes": (
        "{sources} cannot predict the task's {names}. If the classes are only named differently, use "
        "`label_map`."
    ),
    "source_without_baseline": (
        "{sources} had no baseline, or one that may be in another unit of time, so the task's labels set the "
        "level of risk. To use a baseline, give its `time` in `units`, with times=1 if the unit is the same."
    ),
    "source_shares_rows": (
        "{sources} had up to {rows:,} of the task's labelled rows in training, which inflates `similarity` "
        "and `performance`."
    ),
    "scored_without_task_rows": (
        "This source had {rows:,} of the task's labelled rows in training, so it was refitted without them."
    ),
    "task_rows_left_out": (
        "Copies of the task's rows were found in {sources}, and were not used for training."
    ),
    "leaking_sources": (
        "The task's labelled rows seem to have leaked into the training data of {sources}. Such a source "
        "gets a fixed weight, and the evidence and intervals describe the model without it."
    ),
    "only_leaking_sources": (
        "The task's labelled rows seem to have leaked into the training data of {sources}. Such a source is "
        "used unchanged, with no evidence or intervals. Use auto, or evaluate it on newer rows."
    ),
    "source_contradicted": "This source gets no weight, because {reason}.",
    "solver_stopped": "The solver stopped near the optimum, with a duality gap of {duality_gap:.2g}.",
    # Warnings about predictions, evidence and validation.
    "suggested_labels": (
        "{suggested:,} of the {labelled:,} labelled rows were chosen by active learning, so they are not a "
        "random sample. Rates are not estimated from them, and held-out errors are higher than for typical "
        "rows. To measure the model, evaluate it on rows that were labelled at random."
    ),
    "source_has_task_rows": (
        "The source {source} contains {rows:,} of the task's {labelled:,} labelled rows, so the held-out "
        "figures are too optimistic."
    ),
    "few_rows_for_rate": (
        "There are too few labelled rows to estimate the {rate} well: it needs {needed:,} rows of the "
        "relevant class, and the model has {rows:,}. It may be anywhere from {low:.0%} to {high:.0%}."
    ),
    "training_rows_left_out": "Left out {rows:row/rows} that {model} was trained on.",
    "training_rows_unchecked": (
        "The table was not checked for rows that {model} was trained on, and any such rows make the figures "
        "too optimistic. The check needs a key that may read its task's rows, and a record of those rows."
    ),
    "certain_errors": (
        "In {rows:row/rows}, the observed outcome had a predicted probability of 0. The calibration "
        "intercept and slope use a probability of at most 0.001 instead."
    ),
    "typical_values": (
        "A typical value stands in for {columns} in rows where the value is missing or unknown."
    ),
    "features_without_values": "The table has no values for {columns!r}, which the source uses.",
    "surrogate_evaluated": "This source is a surrogate, so these figures do not validate the original model.",
    "few_rows_for_drift": "With so few rows in the {side} ({rows}), only a large change can be detected.",
    "no_margins": "This model has no margins: only cdv and cdv-cvm give them.",
    "no_sites": "The model's task has no `site`, so there are no sites to list.",
    "no_held_out_predictions": (
        "The model has no held-out predictions. It was trained on too few labels, with `evaluate: false`, or "
        "by an earlier release."
    ),
    # Warnings about what is stored, and about who may use it.
    # A sentence that was stored before warnings had codes.
    "text": "{text}",
    "task_deleted": "The task {task} was deleted, and its rows with it.",
    "grantee_without_key": (
        "No key belongs to {owners}. Check the spelling, since anyone who later gets a key under that name "
        "will have access."
    ),
    "policy_without_task": (
        "The task {task} was deleted or belongs to another owner, so the model cannot be retrained. Train it "
        "on one of your tasks, and put the policy again."
    ),
    "policy_without_alias": (
        "The alias {model}@{alias} does not exist until you set it or a retraining sets it."
    ),
    "retraining_failed": "The last retraining failed. {error}",
    "few_unlabelled_rows": "Only {rows:,} of the rows of {task} had no label. Add more to choose from.",
}
