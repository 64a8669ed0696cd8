"""From published runs to task scopes, metrics and ranked boards. No HTTP."""
