"""Write commands.md from the commands' settings. Run with `make reference`."""

import argparse
from pathlib import Path

from propagule.cli import build_parser
from propagule.commands import TOPICS, commands_of
from propagule.commands.settings import TableSettings, choices, default_text

INTRODUCTION = """\
# Commands

<!-- Written by `make reference` from the commands' settings. -->

The exit status is 0 when done, 2 for bad input and 1 for anything else. Lists have commas between their items.
`--help` shows the same text as this page, and `--version` the release.
"""

SHARED = """\
## Shared options

Every command of a topic prints a short answer, and takes:

| Option | Meaning |
| --- | --- |
| `--out DIR` | Write a [result folder](formats.md#result-folders): report, summary and tables. |
| `--json` | Print the summary in place of the answer. |
| `--no-report` | Skip `report.html`. |

Those that have `--workers` also take `--scheduler ADDRESS`, to run on a [Dask cluster](cluster.md).
Those that read [tables](inputs.md#how-tables-are-read) also take:\
"""


def table(settings, names):
    rows = ["| Option | Default | Meaning |", "| --- | --- | --- |"]
    for name in names:
        field = settings.model_fields[name]
        allowed = ", ".join(f"`{each}`" for each in choices(field.annotation))
        meaning = field.description.replace("|", r"\|") + (f" One of {allowed}." if allowed else "")
        default = "required" if field.is_required() else default_text(field)
        rows.append(f"| `{settings.flag(name)}` | {default} | {meaning} |")
    return "\n".join(rows)


def plain_commands():
    """The sections on the commands that have no settings class. argparse has no public way to list its options."""
    (commands,) = (each for each in build_parser(topics=())._actions if isinstance(each, argparse._SubParsersAction))
    for entry in commands._choices_actions:
        if entry.dest not in TOPICS:
            options = (each for each in commands.choices[entry.dest]._actions if each.dest != "help")
            rows = [
                f"| `{' '.join(filter(None, [*each.option_strings, each.metavar]))}` | {each.help} |"
                for each in options
            ]
            yield entry.dest, [entry.help, "\n".join(["| Option | Meaning |", "| --- | --- |", *rows])]


def contents(plain):
    def link(name):
        return f"[{name.split()[-1]}](#propagule-{name.replace(' ', '-')})"

    rows = ["| Topic | Commands |", "| --- | --- |", f"| All topics | {', '.join(map(link, plain))} |"]
    for topic in TOPICS:
        names = (command.name for command in commands_of(topic).values())
        rows.append(f"| [`{topic}`]({topic}.md) | {', '.join(map(link, names))} |")
    return "\n".join(rows)


def page():
    plain = dict(plain_commands())
    parts = [INTRODUCTION.rstrip(), contents(plain), SHARED, table(TableSettings, TableSettings.model_fields)]
    for name, section in plain.items():
        parts += [f"## propagule {name}", *section]
    for topic in TOPICS:
        for command in commands_of(topic).values():
            own = [name for name in command.settings.fields() if name not in TableSettings.model_fields]
            parts += [f"## propagule {command.name}", command.description, table(command.settings, own)]
    return "\n\n".join(parts) + "\n"


if __name__ == "__main__":
    Path(__file__).with_name("commands.md").write_text(page(), encoding="utf-8")
