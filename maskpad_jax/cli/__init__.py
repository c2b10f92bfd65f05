"""The `maskpad` command: parse, call, print."""
