"""A module for each subcommand, whose `run` takes its options."""
