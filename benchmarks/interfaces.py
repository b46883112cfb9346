"""Each analysis through each interface, on a small input and on a larger one."""

import os
import re
import subprocess
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks.follicles import MPP, section
from benchmarks.measuring import GAMETRICS, analyse, command, public_data, run_parts, timed
from workers.catalogue import ANALYSES
from workers.follicles.simulator import on_one_slide
from workers.formats.slide_conversion import write_slide


def interfaces(folder: Path) -> None:
    """Seconds as a warm library call (tables only), as a command, and through `submit --wait`."""
    data, image = public_data(), section(0, 2000).image
    write_slide(on_one_slide([np.rot90(image, n) for n in range(10)], 2), folder / "slide.tif", MPP)
    cases = [(kind, *each.simulator.write_example(folder)) for kind, each in ANALYSES.items()]
    cases += [
        ("follicles", [folder / "slide.tif"], {"species": "mouse"}),
        ("motility", [data / "motility/visem/12.mp4"], {"species": "human", "mpp": 0.5}),
        ("morphology", sorted((data / "morphology/fields").glob("*.jpg")), {"species": "human"}),
    ]
    os.environ["GAMETRICS_DATA"] = str(folder / "data")
    subprocess.run(
        [*GAMETRICS, "user", "add", "a", "--password-stdin"], input=b"benchmark", check=True
    )
    token = subprocess.check_output([*GAMETRICS, "user", "token", "a"], text=True).strip()
    print(f"--help: {command('--help')[0]:.2f} s")
    with subprocess.Popen(
        [*GAMETRICS, "serve", "--port=0"],
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        text=True,
    ) as server:
        try:
            assert server.stdout
            reach = (
                "--url",
                re.findall(r"http://\S+", server.stdout.readline())[0],
                "--token",
                token,
            )
            for kind, paths, settings in cases:
                flags = [f"--{name}={value}" for name, value in settings.items()]
                arguments = kind, *paths, *flags, "--out", folder / "out"
                library = min(
                    timed(partial(analyse, kind, *paths, **settings))[0] for _ in range(2)
                )
                served = min(command("submit", *arguments, *reach)[0] for _ in range(2))
                print(
                    f"{kind}, {len(paths)} like {paths[0].name}: "
                    f"{library:.1f}, {command(*arguments)[0]:.1f}, {served:.1f}",
                    flush=True,
                )
        finally:
            server.terminate()


if __name__ == "__main__":
    run_parts(interfaces)
