"""The training runs behind a table, on one machine or a cluster."""
