"""One module a command, each with a function or a group of subcommands named `command`."""
