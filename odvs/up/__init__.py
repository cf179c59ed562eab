"""What `odvs up` does: it starts the servers as processes, watches them and stops them.

Read supervisor.py first. servers.py lists the programs, and processes.py runs them.

It starts the same three Dagster programs as `dagster dev`, and uses Dagster's own manager for the
code servers. It cannot run that command itself, which always starts all three, and which:

- puts `.env` over the environment before it opens the instance, so that a DAGSTER_HOME there
  would move the runs' records out of the ODVS home;
- gives them one output stream, where `odvs up` keeps a log for each;
- exits with status 0 when its daemon or UI has died;
- stops nothing when it or its parent is killed, and ends no abandoned runs at the next start.
"""
