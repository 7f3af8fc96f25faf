"""The command line. A command's module imports numpy only when it runs, so that --help is instant."""
