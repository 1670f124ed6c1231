"""Simulated machines whose truth is known. Times are logarithms: trials × cases × rounds."""

from typing import NamedTuple

import numpy as np


class Noise(NamedTuple):
    # Each case's deviation from one process to the next.
    deviations: tuple[float, ...]
    heavy_tails: bool = False
    # The share of processes that are slowed by 10 to 100%.
    disturbed: float = 0
    # The share of processes that run at a second speed, 30% slower.
    second_speed: float = 0
    # The deviation of the whole machine's pace: from round to round, and from run to run.
    wander: float = 0
    drift: float = 0

    def processes(self, rng, trials, rounds):
        shape = (trials, len(self.deviations), rounds)
        scatter = rng.standard_t(3, shape) if self.heavy_tails else rng.standard_normal(shape)
        times = scatter * np.array(self.deviations)[:, None]
        if self.disturbed:
            times += (rng.random(shape) < self.disturbed) * np.log(rng.uniform(1.1, 2, shape))
        if self.second_speed:
            times += (rng.random(shape) < self.second_speed) * np.log(1.3)
        return times

    def pace(self, rng, trials, rounds):
        """What the machine adds in one run. Cases feel it unequally."""
        pace = rng.normal(0, self.wander, (trials, 1, rounds))
        for number in range(1, rounds):
            pace[..., number] = 0.7 * (pace[..., number - 1] + pace[..., number])
        pace += rng.normal(0, self.drift, (trials, 1, 1))
        return pace * np.linspace(0.5, 1.5, len(self.deviations))[:, None]

    def run(self, rng, trials, rounds):
        return self.processes(rng, trials, rounds) + self.pace(rng, trials, rounds)

    def paired_run(self, rng, trials, rounds):
        pace = self.pace(rng, trials, rounds)
        return [self.processes(rng, trials, rounds) + pace for _ in "ab"]


UNEVEN = tuple(np.geomspace(0.005, 0.15, 30))
MIXES = {
    "one noisy case": Noise((0.3,)),
    "even": Noise((0.02,) * 30),
    "all noisy": Noise((0.2,) * 30),
    "3 noisy among 30": Noise((0.01,) * 27 + (0.1,) * 3),
    "10 noisy among 100": Noise((0.01,) * 90 + (0.1,) * 10),
    "heavy tails": Noise(UNEVEN, heavy_tails=True),
    "disturbed": Noise(UNEVEN, disturbed=0.125),
    "a second speed": Noise((0.005,) * 30, second_speed=0.1),
    "wander": Noise(UNEVEN, wander=0.05),
    "drift": Noise(UNEVEN, drift=0.02),
    "everything": Noise(UNEVEN, heavy_tails=True, disturbed=0.05, wander=0.03, drift=0.02),
}
