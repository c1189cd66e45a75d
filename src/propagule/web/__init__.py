"""The workbench: every command as a form in the browser, served to this computer alone. It holds no science."""
