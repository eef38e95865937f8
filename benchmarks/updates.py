"""Updates a second: spa-ray against its peers, on other shapes, or on a GPU."""

import argparse

from benchmarks.timing import ROOT, Contestant, interleave, print_table, ratio, spread

OURS = {
    "spa-ray, TD3+BC": "",
    "spa-ray, SPA": "--spa",
    "spa-ray, TD3+BC with default settings": "--defaults",
    "spa-ray, SPA with default settings": "--defaults --spa",
    "spa-ray, TD3+BC in float32": "--float32",
}
PEERS = {
    "SBX, TD3": ("sbx", "baselines sbx"),
    "Stable-Baselines3, TD3": ("sb3", "baselines stable_baselines3"),
    "d3rlpy, TD3+BC": ("d3rlpy", "d3rlpy_td3bc"),
}


def against_peers(rounds: int) -> None:
    contestants = {name: Contestant(f"ours {flags}") for name, flags in OURS.items()}
    for name, (environment, arguments) in PEERS.items():
        contestants[name] = Contestant(arguments, ROOT / "benchmarks/.peers" / environment / "bin/python")
    rates = interleave(contestants, rounds)
    bases = ("SBX, TD3", "d3rlpy, TD3+BC", "spa-ray, TD3+BC")
    print_table(
        ["", "Updates/s", *(f"÷ {base}" for base in bases)],
        ([name, spread(own), *(ratio(own, rates[base]) for base in bases)] for name, own in rates.items()),
    )


def alone(contestants: dict[str, Contestant], rounds: int) -> None:
    print_table(["", "Updates/s"], ([name, spread(own)] for name, own in interleave(contestants, rounds).items()))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=["peers", "shapes", "gpu"])
    parser.add_argument("--rounds", type=int, default=7)
    options = parser.parse_args()
    if options.what == "peers":
        against_peers(options.rounds)
    elif options.what == "gpu":
        alone(
            {name: Contestant(f"ours --device cuda {flags}", cores=4) for name, flags in OURS.items()}, options.rounds
        )
    else:
        shapes = ("", "--observations 3", "--observations 105", "--hidden 512 512", "--threads 2")
        contestants = {flags or "base": Contestant(f"ours {flags}", cores=1 + ("threads" in flags)) for flags in shapes}
        alone(contestants, options.rounds)
