"""Time `predict MODEL -` beside `Model.predict`, and watch its memory over many images.

SOFTBOW_DATA=... python -m benchmarks.stream WORK

The model is the default preset's. WORK keeps the crops for the next time.
"""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

import psutil

import softbow
from benchmarks.scale.data import write_crops
from benchmarks.subsets import class_lists, linked
from benchmarks.timing import duration, in_turns

COMMAND = sys.executable, "-m", "softbow"
TIMED, STREAMED, READINGS = 150, 100_000, 5


def main(work, scratch):
    data = Path(os.environ["SOFTBOW_DATA"]).resolve()
    scenes = sorted(data.glob("scene15/*/*.jpg"))
    linked(scratch / "hundred", class_lists(data)["Scene-15"], slice(7))
    subprocess.run([*COMMAND, "train", "hundred", "--out", "model"], cwd=scratch, check=True)
    model, some = softbow.load(scratch / "model"), scenes[:: len(scenes) // TIMED]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with psutil.Popen([*COMMAND, "predict", scratch / "model", "-"], **pipes) as stream:

        def ask(paths):
            """Wait for each row before sending the next path, as a camera's script does."""
            for path in paths:
                print(path, file=stream.stdin, flush=True)
                assert stream.stdout.readline().startswith(f"{path},")

        stream.stdout.readline()
        times, _ = in_turns(5, lambda: ask(some), lambda: [model.predict([one]) for one in some])
        piped, called = times / len(some)
        print(f"An image: {duration(piped)}, and {duration(called)}: {piped / called:.2f}x")
        crops = sorted(write_crops(scenes, work / f"crops-{STREAMED}", STREAMED, 64).glob("*/*"))
        for stop in range(step := STREAMED // READINGS, STREAMED + 1, step):
            ask(crops[stop - step : stop])
            print(f"After {stop:,} images: {stream.memory_info().rss / 1e6:.1f} MB", flush=True)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        main(Path(sys.argv[1]).resolve(), Path(name))
