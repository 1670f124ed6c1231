"""One module per operator family, each with a list named `CASES`."""
