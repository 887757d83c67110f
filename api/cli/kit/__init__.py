"""What the commands share: options, output and exit codes."""
