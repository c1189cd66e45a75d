"""Every command as a user meets it: through Python, the command line, a study and the workbench."""
