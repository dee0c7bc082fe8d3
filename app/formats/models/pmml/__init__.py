"""PMML. Its fields become columns, and its model a formula."""
