"""`python -m odvs.cli`, which lets `odvs up` run a command with its own interpreter."""

from odvs.cli.main import run_process

run_process()
