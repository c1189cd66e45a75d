"""A user's Python script that runs one example, and then again if that was quick. It prints what it saw as JSON."""

import json
import sys
import time
from pathlib import Path

from propagule import progress
from propagule.commands import commands_of


class Messages:
    announced = False

    def say(self, message):
        self.announced |= message.startswith("Compiling")

    def track(self, items, label, total):
        return items


def run(name, given, out, started, most_seconds_to_repeat):
    topic, verb = name.split()
    command, messages = commands_of(topic)[verb], Messages()
    with progress.shown_on(messages):
        command.run(command.settings.parse(given), out=Path(out))
    ended, again = time.time(), None
    if ended - started < most_seconds_to_repeat:
        command.run(command.settings.parse(given), out=Path(out))
        again = time.time() - ended
    return {"seconds": ended - started, "again": again, "announced": messages.announced}


if __name__ == "__main__":
    print(json.dumps(run(*json.loads(sys.argv[1]))))
