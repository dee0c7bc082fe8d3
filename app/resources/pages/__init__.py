"""The HTML pages: the registry, a model's report, and the charts and templates of all reports."""
