"""From options to a report: the matrix, its dispatch and the collector."""
