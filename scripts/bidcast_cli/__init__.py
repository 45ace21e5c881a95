"""The `bidcast` command: one file for each subcommand."""
