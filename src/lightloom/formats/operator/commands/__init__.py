"""The output of commands on switches and hosts, one module for each maker or tool."""
