#!/usr/bin/env python
from claw_site.cli import main

if __name__ == "__main__":
    main()
