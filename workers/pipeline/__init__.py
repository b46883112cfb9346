"""From files to a result: gather and validate inputs, plan, run, and build the result."""
