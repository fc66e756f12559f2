"""The entry point of the `stumpery` command.

Many projects have a package named `app`. So the wheel installs the service's `app`, and its copy
of the client, in a folder of their own that comes last on the import path: they overwrite nothing
and hide nothing. The command moves that folder to the front, for itself and its child processes.
"""

import sys
from pathlib import Path


def main() -> None:
    here = Path(__file__).parent
    installed = here / "stumpery_service"
    sys.path[:0] = map(str, [installed] if installed.is_dir() else [here, here / "client"])
    from app import cli

    cli.main()
