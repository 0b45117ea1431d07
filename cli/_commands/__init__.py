"""The subcommands, which parse and print. Each imports the library only when it runs, so that help is quick."""
