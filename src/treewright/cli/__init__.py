"""The command line, a module a command. Heavy imports wait until a command runs."""
