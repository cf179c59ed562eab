"""`python -m odvs.explorer`, by which `odvs up` starts the explorer."""

import argparse
import sys

import odvs
from odvs.explorer.serving import serve


def main() -> None:
    """Serve the explorer on the host and port that the command line gives."""
    parser = argparse.ArgumentParser(prog="python -m odvs.explorer")
    parser.add_argument("--host", default="127.0.0.1")
    parser.add_argument("--port", type=int, default=8501)
    arguments = parser.parse_args()
    try:
        serve(odvs.open(), arguments.host, arguments.port)
    except odvs.OdvsError as error:
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(error.exit_status)


if __name__ == "__main__":
    main()
