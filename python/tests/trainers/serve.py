"""Runs one rank: it calls a program's functions as its standard input says, and prints their results."""

import importlib
import json
import os
import sys
import traceback

if __name__ == "__main__":
    replies = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)  # frameworks print
    program = importlib.import_module(sys.argv[1])
    for line in sys.stdin:
        function, arguments = json.loads(line)
        try:
            reply = {"result": getattr(program, function)(**arguments)}
        except Exception as error:
            traceback.print_exc()
            reply = {"error": f"{type(error).__name__}: {error}"}
        print(json.dumps(reply), file=replies, flush=True)
