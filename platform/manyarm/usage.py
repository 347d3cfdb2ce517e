"""What `manyarm --help` prints. It loads nothing, so it works when a setting is wrong."""

COMMANDS = {
    "Experiments": {
        "analyze": "Analyse a finished test's file, with no server or database",
        "simulate": "Compare the methods on the traffic that you expect",
        "recompute": "Run the nightly update now",
        "report": "Email an experiment's report now",
    },
    "Data": {
        "import_file": "Import observations, assignments, links or an exported experiment",
        "pull": "Pull rows from your SQL sources now",
        "undo_import": "Remove what an import added",
        "export": "Write an experiment's results, its rows or all of it to a file",
        "erase": "Erase a unit's data",
    },
    "Access": {
        "create_key": "Create an API key",
        "createsuperuser": "Add an administrator",
        "changepassword": "Set a person's password",
        "axes_reset_username": "Let one person sign in again after too many wrong passwords",
        "axes_reset": "Do the same for everyone",
    },
    "The installation": {
        "serve": "Run the web server, a worker and the scheduler",
        "backup": "Save the database to one file, while serving",
        "restore": "Put a backup back",
        "migrate": "Make the tables, or bring them up to date",
        "check": "Look for mistakes in the settings",
    },
}


def describe_commands() -> str:
    lines = ["usage: manyarm COMMAND [options]"]
    for heading, commands in COMMANDS.items():
        lines += ["", heading, *(f"  {name:<21}{line}" for name, line in commands.items())]
    return "\n".join([*lines, "", "`manyarm COMMAND --help` gives a command's options."])
