"""`kernel --tune`: a sweep whose cases and values are chosen for the user, within a time limit."""
