"""`python -m amg` is the command `amg`."""

from amg.cli import main

raise SystemExit(main())
