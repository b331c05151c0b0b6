"""Label the fitting captions with the official SPICE. A stopped run resumes where it was."""

import argparse
import json
import os
import subprocess
import tempfile
from pathlib import Path

from corpus import fitting_captions

from aacsel.scoring.official import parts
from aacsel.scoring.official.jvm import WORKERS_JAR, Worker, java_command
from aacsel.scoring.official.parts import FILES


def label(captions, output):
    """Append a JSON line to `output` for each caption that it lacks."""
    if problem := parts.spice_problem():
        raise SystemExit(problem)
    jar = FILES["spice/spice-1.0.jar"].path
    with output.open("a+", encoding="utf-8") as file, tempfile.TemporaryDirectory() as classes:
        file.seek(0)
        done = {json.loads(line)["caption"] for line in file}
        libraries = os.pathsep.join(map(str, (WORKERS_JAR, jar)))
        source = Path(__file__).with_name("Labeller.java")
        subprocess.run(["javac", "-cp", libraries, "-d", classes, source], check=True)
        worker = Worker("SPICE", java_command(Path(f"{classes}{os.pathsep}{jar}"), "Labeller"))
        requests = [[caption] for caption in captions if caption not in done]
        for line in worker.ask("label", requests, "Labelling"):
            print(line, file=file, flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder that holds clotho/ and audiocaps/")
    parser.add_argument("labels", type=Path, help="the JSON Lines file to write")
    arguments = parser.parse_args()
    label(fitting_captions(arguments.data), arguments.labels)


if __name__ == "__main__":
    main()
