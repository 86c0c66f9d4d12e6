# /// script
# requires-python = ">=3.11,<3.13"
# dependencies = ["grpcio-tools==1.62.3", "mypy-protobuf==3.6.0", "setuptools<81"]
# ///
"""Regenerate the stubs in client/margrave/v1, or with --check fail if they are stale.

The generator is pinned to an old release because its stubs run on every protobuf from 4.25 on,
while newer ones demand the newest.
"""

import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).parent.parent
PACKAGE = Path("margrave/v1")


def read_stubs(folder: Path) -> dict[str, str]:
    return {path.name: path.read_text() for path in (folder / PACKAGE).glob("*_pb2*.py*")}


def generate() -> dict[str, str]:
    protos = ROOT / "protos"
    with tempfile.TemporaryDirectory() as out:
        protoc = [sys.executable, "-m", "grpc_tools.protoc", f"-I{protos}"]
        messages = sorted((protos / PACKAGE).glob("*.proto"))
        subprocess.run(
            [*protoc, f"--python_out={out}", f"--mypy_out=quiet:{out}", *messages], check=True
        )
        service = protos / PACKAGE / "classifier.proto"
        subprocess.run([*protoc, f"--grpc_python_out={out}", service], check=True)
        return read_stubs(Path(out))


def main() -> None:
    fresh, committed = generate(), read_stubs(ROOT / "client")
    stale = sorted(name for name in fresh | committed if fresh.get(name) != committed.get(name))
    if stale and "--check" in sys.argv:
        sys.exit(f"Stale stubs: {', '.join(stale)}. Run: uv run scripts/generate_stubs.py")
    for name in stale:
        path = ROOT / "client" / PACKAGE / name
        if name in fresh:
            path.write_text(fresh[name])
        else:
            path.unlink()


if __name__ == "__main__":
    main()
