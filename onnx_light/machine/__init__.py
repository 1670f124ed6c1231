"""The machine that measures: its descriptor, its topology and who holds its cores."""
