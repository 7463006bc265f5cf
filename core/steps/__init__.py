"""The verbs: the only way that pages, the command line and jobs change a project."""
