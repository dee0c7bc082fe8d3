"""`auto` for a task whose rows come from many sites."""
