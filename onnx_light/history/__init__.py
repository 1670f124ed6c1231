"""Many runs over time: `reading` → `timeline` → `explaining` → `alerts`, then `formats`."""
