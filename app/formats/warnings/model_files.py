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
        "The model has a loss of its own, so its file names no link. It is read with the link {link}. "
        "For two classes, `classes` makes that the logistic."
    ),
    "no_leaf_counts": (
        "The {format} file does not say how many rows reached each leaf, which makes similarity less exact."
    ),
    "no_missing_direction": (
        "The ONNX trees give no direction for missing values. Unless an imputer fills them, they fail every "
        "test, as in onnxruntime. Send `check` to compare that with the original model."
    ),
    "pmml_no_prediction": (
        "The PMML trees give no prediction for some rows, such as those with a missing value in {features}. "
        "The source sends a missing value to the child with more rows."
    ),
    "pmml_output": "The source predicts the PMML model's output {output!r}.",
    "pmml_probability": "The PMML model predicts a probability. It is read as that of class 1, against 0.",
    "unnamed_inputs": (
        "The model's inputs have no names, so they are x0, x1 and so on. `columns` names them, in order."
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
