"""Tasks, rows and reports as typed records. Columns, JSON and validation derive from them."""
