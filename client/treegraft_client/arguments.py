"""The optional arguments of each call. With None, an argument has the service's default.

`make client-types` writes this file from the service's schemas, so do not edit it.
"""

from collections.abc import Mapping, Sequence
from typing import Annotated, Any, Literal, TypedDict

from treegraft_client.answers import Value


class TableOptions(TypedDict, total=False):
    categorical: Annotated[Sequence[str] | None, "Columns whose numbers are codes, not amounts."]
    ignore: Annotated[Sequence[str] | None, "Columns to leave out, such as names."]
    id: Annotated[
        str | None, "The column that identifies rows. It is not a feature, and predictions repeat it."
    ]
    group: Annotated[
        str | None, "A column, such as the patient, whose rows are held out together. Not a feature."
    ]
    site: Annotated[str | None, "For a task with many sites, the site column. Rows to predict need it too."]
    time: Annotated[
        str | None, "With `target=event`, the column of times to the event or to the end of follow-up."
    ]
    columns: Annotated[Sequence[str] | None, "The column names, for a file with no header."]
    rename: Annotated[Mapping[Any, str] | None, 'New names for columns: `{"Alter": "age"}`.']
    label_map: Annotated[
        Mapping[Any, Value | None] | None, 'New values for labels: `{"0": "healthy"}`. Null means no label.'
    ]
    value_map: Annotated[
        Mapping[Any, Mapping[Any, Value | None]] | None,
        'New values for categories, by column: `{"sex": {"1": "male"}}`.',
    ]
    missing_values: Annotated[
        Mapping[Any, Sequence[Value] | None] | Sequence[Value] | None,
        'Values that mean missing: `[-999]` in every column, or by column: `{"chol": [0]}`.',
    ]
    units: Annotated[
        Mapping[Any, Mapping[str, Any]] | None,
        'Unit conversions, by column: `{"temp": {"times": 1.8, "plus": 32}}`.',
    ]
    decimal: Annotated[Literal[".", ","] | None, "The decimal mark, if 1,234 is ambiguous."]
    date_order: Annotated[
        Literal["dmy", "mdy"] | None, "Whether the day or the month comes first, if 01/02/2024 is ambiguous."
    ]
    dates: Annotated[Sequence[str] | None, "Columns of dates that are written as numbers, such as 20240131."]
    sheet: Annotated[str | None, "The worksheet to read, in a workbook that has several."]
    encoding: Annotated[
        str | None, "The code page of a text file that is not Unicode, such as cp1251 or gbk."
    ]
    extrapolate: Annotated[
        bool | None, "Accept values that look like another unit, epoch or coding than earlier rows."
    ]


class SourceOptions(TableOptions, total=False):
    description: Annotated[str | None, "Free text. By default, that of the last version."]
    tags: Annotated[
        Sequence[str] | None, "Words by which to select the source. By default, those of the last version."
    ]
    label: Annotated[str | None, "The table's column of labels."]
    target: Annotated[
        Literal["classes", "quantity", "event"] | None,
        "`quantity` for regression, or `event` for a time to an event, whose label is 1 or 0 (censored). "
        "A `model` has its own.",
    ]
    prediction: Annotated[
        str | None,
        "The table's column of another model's predictions, to which a surrogate is fitted. With two "
        "`classes` it is the probability of the second. With more, list a column for each.",
    ]
    score: Annotated[str | None, "A column of the task's own rows, which is this source's prediction."]
    link: Annotated[
        Literal["identity", "logistic", "exp", "rank"] | None,
        "How a `score` becomes a prediction: `logistic` for log-odds, `rank` if it only orders rows. By "
        "default it is one already.",
    ]
    classes: Annotated[
        Sequence[Value] | None,
        "Names for the model's classes 0, 1 and so on, or those of a `prediction` or `score`.",
    ]
    task: Annotated[str | None, "One of your tasks, whose labelled rows are the table."]
    learner: Annotated[
        Literal["tree", "forest"] | None, "What to fit: `tree` or `forest`. The default is tree."
    ]
    keep_data: Annotated[bool | None, "With `false`, no row is stored. The default is true."]
    use: Annotated[
        Sequence[str] | None,
        "Who may use the source, or `*`. A sharing list that is left out stays as it is.",
    ]
    share_rows: Annotated[Sequence[str] | None, "Who may use its rows. Names under `rows` mean the same."]
    share_model: Annotated[Sequence[str] | None, "Who may see its model. Names under `model` mean the same."]


class TaskOptions(TableOptions, total=False):
    label: Annotated[str | None, "The label column. Leave it out if there is none yet."]
    target: Annotated[
        Literal["classes", "quantity", "event"] | None,
        "`quantity` for regression, or `event` for a time to an event, whose label is 1 or 0 (censored). "
        "The default is classes.",
    ]
    horizon: Annotated[float | None, "With `target=event`, the `time` by which to predict the risk."]
    positive: Annotated[Value | None, "The positive class, for all metrics and charts."]


class Decisions(TableOptions, total=False):
    positive: Annotated[Value | None, "A class to predict whenever it reaches `threshold`."]
    threshold: Annotated[float | None, "For `positive`. The default is 0.5."]
    sensitivity: Annotated[float | None, "In place of `threshold`: the share of `positive` rows to find."]
    specificity: Annotated[float | None, "In place of `threshold`: the share of other rows to rule out."]
    level: Annotated[float | None, "For regression: the coverage of the intervals. The default is 0.9."]


class PredictOptions(Decisions, total=False):
    margins: Annotated[bool | None, "Add the raw decision values of `cdv` or `cdv-cvm`."]


class SourcePredictOptions(TableOptions, total=False):
    horizon: Annotated[float | None, "For a Cox model: the time by which to give the risk."]


class EvaluateOptions(Decisions, total=False):
    label: Annotated[str | None, "The column of true labels, if it is not the stored one."]
    horizon: Annotated[float | None, "The `time` by which to measure a source's risk."]
    by: Annotated[str | None, "A column of subgroups to measure. For a fleet, the site."]
    against: Annotated[str | None, "A model to compare with, on the same rows."]
    against_source: Annotated[str | None, "A source to compare with, unadapted."]
    beside: Annotated[Sequence[str] | None, "Up to five more sources to compare with, unadapted."]


class ExplainOptions(TableOptions, total=False):
    top: Annotated[int | None, "List only this many features for each row."]


class Selection(TypedDict, total=False):
    sources: Annotated[
        Sequence[Mapping[str, Any] | str] | None,
        "Names, each with an optional @version or @alias, or objects that also map the source.",
    ]
    tags: Annotated[Sequence[str] | None, "Also the sources with any of these tags."]
    exclude: Annotated[Sequence[str] | None, "Sources to leave out."]


class ScoreOptions(Selection, total=False):
    theta: Annotated[
        float | None, "The best source is used alone if it leads the mean by more. The default is 0.2."
    ]
    basis: Annotated[
        Literal["auto", "constituent", "path", "mixed"] | None,
        "How similarity is measured. The default is auto.",
    ]
    top: Annotated[int | None, "How many of the best sources the θ rule looks at. The default is 10."]
    limit: Annotated[int | None, "How many sources to list. It changes no result."]


class TrainOptions(Selection, total=False):
    method: Annotated[
        Literal["auto", "recalibrate", "stdt", "cdv", "cdv-cvm"] | None, "How to train. The default is auto."
    ]
    params: Annotated[Mapping[str, Any] | None, "The method's parameters. All are optional."]


class PolicyOptions(TypedDict, total=False):
    alias: Annotated[
        str | None, "Moves to each new version that is not clearly worse. The default is production."
    ]
    keep: Annotated[
        int | None,
        "How many of the policy's versions to keep, besides those that an alias points at or would roll "
        "back to. By default all are kept.",
    ]


class ExportOptions(TypedDict, total=False):
    format: Annotated[
        Literal["safetensors", "onnx"] | None,
        "`onnx` runs in onnxruntime, without Treegraft. The default is safetensors.",
    ]
    level: Annotated[float | None, "The coverage of an ONNX file's `interval`. The default is 0.9."]
    extrapolate: Annotated[
        bool | None, "Let an ONNX file answer, and not give NaN, for values in another unit."
    ]


class SourceFilter(TypedDict, total=False):
    tag: Annotated[str | None, "Only sources with this tag."]
    data: Annotated[Literal["available", "withheld"] | None, "Only sources with, or without, their rows."]


class ModelFilter(TypedDict, total=False):
    source: Annotated[
        str | None, "List every model version that was built on this source, or this version of it."
    ]
    task: Annotated[str | None, "Only models of this task."]
    method: Annotated[str | None, "Only models trained by this method."]


class JobFilter(TypedDict, total=False):
    state: Annotated[
        Literal["queued", "running", "succeeded", "failed", "cancelled"] | None, "Only jobs in this state."
    ]
    model: Annotated[str | None, "Only jobs that train this model."]
    task: Annotated[str | None, "Only jobs on this task."]


class EventFilter(TypedDict, total=False):
    actor: Annotated[str | None, "Only events by this owner."]
    action: Annotated[str | None, "Only events with this action."]
    kind: Annotated[
        Literal["source", "task", "model", "key", "webhook"] | None,
        "Only events about this kind of resource.",
    ]
    name: Annotated[str | None, "Only events about resources of this name."]
