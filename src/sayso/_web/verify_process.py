"""The process in which the console verifies the record: the store on stdin, the verdict on stdout."""

import sys

from sayso._api.store import Store
from sayso._model.errors import SaysoError
from sayso._text.jsontext import dump, parse

if __name__ == "__main__":
    try:
        found = Store(parse(sys.stdin.read())).verify()
    except SaysoError as error:
        sys.exit(str(error))
    print(dump([found.ok, found.entries, found.problem]))
