"""Every feature through every interface, at one size and at ten times that size.

A job is `constant` if its cost should not depend on the size of the store, and `linear` if it
handles ten times as many items. Times are CPU time, of the caller and the workers together.
"""

from benchmarks.wide import clients, command_line, console, kafka, library
from benchmarks.wide.trial import Trial, markdown

SIZE = 2000
_PARTS = {
    "Statebox": library.statebox,
    "LWWSet": library.lwwset,
    "folder": clients.folder,
    "100 kB values": clients.large_values,
    "asyncio": clients.asynchronous,
    "HTTP": clients.http,
    "command line": command_line.on_folder,
    "Kafka": kafka.on_kafka,
    "console": console.pages,
}


def run(rig):
    small, large = {}, {}
    try:
        for name, part in _PARTS.items():
            if rig.wants(name):
                part(Trial(rig, name, rig.size(SIZE), small))
                part(Trial(rig, name, 10 * rig.size(SIZE), large))
    finally:
        print(markdown(small, large), end="\n\n")
