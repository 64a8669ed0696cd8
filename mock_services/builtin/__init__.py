"""The built-in mock services."""

# Frozen text. In this package, do not reword:
#
# - The docstring, parameter names and defaults of an `@endpoint` handler. They are the tool declaration that
#   the agent reads, and are hashed into the version of every task that offers the tool. An edit creates a new
#   suite version, and so a new, empty leaderboard. The name of the method is not part of the declaration.
# - Response keys, response values and error messages. The agent reads them, and they match the responses of
#   the official Claw-Eval services, so an edit makes new results incomparable with existing ones.
#
# The `[]` defaults marked `noqa: B006` are part of a declaration too. They are never shared between requests,
# because the host passes every argument explicitly.
