"""The values of --cmd: ways to start workers for a queue."""
