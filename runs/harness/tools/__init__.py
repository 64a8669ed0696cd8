"""Tool execution, tool results, and the schemas of the built-in sandbox tools."""
