"""One task in fresh, pinned processes: phases, verification and the watchdog."""
