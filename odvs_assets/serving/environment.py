"""Letting the environment win over `.env` inside a code server, as it does everywhere else."""

import os

_PINNED = "ODVS_PINNED_"


def restore_environment() -> None:
    """Put back the environment that `odvs up` had, where Dagster has laid `.env` over it.

    `odvs up` leaves a copy for this. Without it, the runs could commit to another store than the
    commands beside them.
    """
    for name, value in list(os.environ.items()):
        if name.startswith(_PINNED):
            os.environ[name.removeprefix(_PINNED)] = value


def is_served() -> bool:
    """Tell whether this runs under `odvs up`, which does the reloading."""
    return f"{_PINNED}ODVS_HOME" in os.environ
