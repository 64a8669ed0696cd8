"""Live web access, for runs that enable it."""
