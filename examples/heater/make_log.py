"""Write log.csv, a simulated stand-in for a building's export: 60 working days under a thermostat."""

import csv
from datetime import datetime, timedelta
from pathlib import Path

import numpy as np
from room import MOST_POWER, Room, thermostat

room, rng = Room(), np.random.default_rng(0)
with Path("log.csv").open("w", newline="") as file:
    table = csv.writer(file)
    table.writerow(["Time", "Inside", "Outside", "Power"])
    for day in range(60):
        observation, _ = room.reset(seed=day)
        for step in range(48):
            # Now and then somebody turns the dial by hand.
            action = thermostat(observation) if rng.random() < 0.8 else [rng.uniform(0, MOST_POWER)]
            time = datetime(2026, 1, 5, 7) + timedelta(days=day, minutes=15 * step)
            table.writerow([time, *np.round([*observation, *action], 3)])
            observation, *_ = room.step(action)
