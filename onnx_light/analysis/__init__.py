"""Pure statistics: criteria, intervals and verdicts."""
