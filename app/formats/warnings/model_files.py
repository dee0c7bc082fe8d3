"""Warnings about an uploaded model."""

TEMPLATES: dict[str, str] = {
    "one_against_rest": (
        "The model scores each class against the rest. Its probabilities are divided by their sum."
    ),
    "early_stopping": (
        "The model stopped early, so {used:,} trees of {trees:,} were read, as XGBoost's scikit-learn "
        "classes do. Booster.predict uses all of them unless it is given iteration_range."
    ),
    "custom_loss": (
        "The model has a custom loss, so its file names no link function. It was read with the link {link}. "
        "For two classes, send `classes` to use the logistic link."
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
    "unknown_model_classes": "`label_map` names {classes!r}, but the model has no such class.",
    "unknown_model_categories": (
        "`value_map` names {categories!r}, but the model has no such category of {feature!r}."
    ),
    "classes_not_in_model": (
        "The model lacks these classes of the table: {classes!r}. Their rows are left out."
    ),
    "features_not_in_table": "The table lacks these features of the model: {features!r}.",
}
