"""The default model through every interface, on generated tables that nothing was tuned on.

Times are the best of a few runs, in milliseconds, against one running server. Each includes
encoding the request from the same table, and the command line's include starting Python and
reading a file. HTTP is the exception: its bodies are made beforehand, and "json.dumps" is the time
that a Python caller takes to make the one for /v1.
ONNX Runtime and default CatBoost run in-process.

`--quick` takes about a minute. Without it, every table and every other kind of model is timed too.
"""

import argparse
import asyncio
import json
import subprocess
import sys
import tempfile
import warnings
from collections.abc import Callable
from contextlib import closing
from functools import partial
from http.client import HTTPConnection
from pathlib import Path
from typing import Any

import catboost
import grpc
import numpy as np
import onnxruntime
import pandas as pd
import tritonclient.grpc as triton
from scipy import sparse
from sklearn.datasets import dump_svmlight_file, make_classification

import margrave as mg
from benchmarks.common import print_header, print_row, timed
from margrave.inputs.containers import read_grid
from margrave.inputs.tables import table_of
from margrave.v1 import classifier_pb2 as pb
from margrave.v1.classifier_pb2_grpc import ClassifierStub
from margrave.wire.framing import join
from tests.servers import Server, environment, running_server

SHAPES = ["categories", "dense", "10 classes", "sparse"]
INTERFACES = [
    *("SDK", "asyncio", "estimator", "gRPC stub", "gRPC inference", "HTTP /v1", "HTTP /v2"),
    *("json.dumps", "ONNX Runtime", "command", "CatBoost"),
]
SPECS = {
    "RBF": mg.MaxMargin(),
    "linear": mg.MaxMargin(kernel="linear"),
    "probability": mg.MaxMargin(probability=True),
    "tune": mg.MaxMargin(tune=True),
    "Parzen": mg.Parzen(),
    "Parzen plane": mg.ParzenHyperplane(),
}
# People explain far fewer rows than they predict.
EXPLAINED_SHARE = 50
_ANY_REPLY = "grpc.max_receive_message_length", -1

# The work of one call, by the interfaces that have that call.
Work = dict[str, Callable[[], object]]


def generate(shape: str, rows: int) -> tuple[Any, Any]:
    if shape == "sparse":
        X = sparse.random_array((rows, 5000), density=0.006, format="csr", rng=0)
        return X, (X @ np.random.default_rng(0).normal(size=5000) > 0).astype(int)
    classes = 10 if shape == "10 classes" else 2
    X, y = make_classification(rows, 20, n_informative=10, n_classes=classes, random_state=7)
    if shape != "categories":
        return X, y
    frame = pd.DataFrame(X).add_prefix("x")
    for name in frame.columns[:5]:
        frame[name] = "level " + (frame[name] * 2).astype(int).astype(str)
    return frame, np.array(["no", "yes"])[y]


def milliseconds(work: Callable[[], object] | None) -> object:
    return "" if work is None else float(f"{1000 * timed(work, repeats=30, budget=0.1)[0]:.3g}")


class Interfaces:
    """`fit` comes first and `export` second, since the other calls use their models."""

    def __init__(self, server: Server, folder: Path, wait: Callable[[Any], Any]) -> None:
        self.address, self.file, self.onnx = server.address, folder / "table", folder / "m.onnx"
        self.client, self.wait = mg.connect(server.address), wait
        self.concurrent = wait(mg.aio.connect(server.address).__aenter__())
        self.stub = ClassifierStub(grpc.insecure_channel(server.address, [_ANY_REPLY]))
        self.inference = triton.InferenceServerClient(server.address)
        self.http = HTTPConnection(str(server.http_address))
        self.estimator = mg.sklearn.MargraveClassifier(client=self.client)
        self.peer = catboost.CatBoostClassifier(verbose=False, allow_writing_files=False)

    def fit(self, X: Any, y: Any) -> Work:
        return {
            "SDK": lambda: self.client.fit("m", X, y),
            "asyncio": lambda: self.wait(self.concurrent.fit("m", X, y)),
            "estimator": lambda: self.estimator.fit(X, y),
            "command": self._command(X, y, "fit", self.file, "--name", "file"),
            "CatBoost": lambda: self.peer.fit(_pool(X, y)),
        }

    def export(self, X: Any, y: Any) -> Work:
        """Then the time that ONNX Runtime takes to load the file."""
        return {
            "SDK": lambda: self.client.export_model("m", self.onnx),
            "asyncio": lambda: self.wait(self.concurrent.export_model("m", self.onnx)),
            "ONNX Runtime": lambda: onnxruntime.InferenceSession(self.onnx),
            "command": self._command(X, y, "models", "export", "m", self.onnx),
        }

    def predict(self, X: Any, y: Any) -> Work:
        work = self._of_model("predict", X) | {
            "estimator": lambda: self.estimator.predict(X),
            "gRPC stub": lambda: self.stub.Predict(_request(pb.PredictRequest, X)),
            "command": self._command(X, y, "predict", "file", self.file),
            "CatBoost": lambda: self.peer.predict(_pool(X)),
        }
        if sparse.issparse(X):
            return work
        # The server closes a connection that has been idle.
        self.http.close()
        return work | {
            "gRPC inference": partial(self._infer, X),
            "HTTP /v1": partial(self._post, "/v1/models/m:predict", _json_rows(X)),
            "HTTP /v2": partial(self._post, "/v2/models/m/infer", _json_tensors(X)),
            "json.dumps": partial(_json_rows, X),
            "ONNX Runtime": partial(_run_onnx, onnxruntime.InferenceSession(self.onnx), X),
        }

    def explain(self, X: Any, y: Any) -> Work:
        return self._of_model("explain", X) | {
            "gRPC stub": lambda: self.stub.Explain(_request(pb.ExplainRequest, X)),
            "command": self._command(X, y, "explain", "file", self.file),
            "CatBoost": lambda: self.peer.get_feature_importance(_pool(X), "ShapValues"),
        }

    def novelty(self, X: Any, y: Any) -> Work:
        return self._of_model("novelty", X) | {
            "gRPC stub": lambda: self.stub.Novelty(_request(pb.NoveltyRequest, X))
        }

    def importance(self, X: Any, y: Any) -> Work:
        """A version computes it once, so each run takes a new copy, whose import is included."""
        file = self.client.export_bytes("m")
        return {"SDK": lambda: self.client.import_model("copy", file).importance()}

    def compare(self, X: Any, y: Any) -> Work:
        return {
            "SDK": lambda: self.client.compare(["m", "copy"], X, y),
            "asyncio": lambda: self.wait(self.concurrent.compare(["m", "copy"], X, y)),
            "command": self._command(X, y, "models", "compare", "file", "file@latest", self.file),
        }

    def _of_model(self, method: str, X: Any) -> Work:
        model, concurrent = self.client.model("m"), self.wait(self.concurrent.model("m"))
        return {
            "SDK": lambda: getattr(model, method)(X),
            "asyncio": lambda: self.wait(getattr(concurrent, method)(X)),
        }

    def _infer(self, X: Any) -> object:
        inputs = [
            triton.InferInput(name, list(cells.shape), _datatype(cells)).set_data_from_numpy(cells)
            for name, cells in _tensors(X).items()
        ]
        return self.inference.infer("m", inputs, outputs=[triton.InferRequestedOutput("label")])

    def _post(self, path: str, body: bytes) -> object:
        self.http.request("POST", path, body)
        reply = self.http.getresponse()
        if reply.status != 200:
            raise RuntimeError(reply.read())
        return json.load(reply)

    def _command(self, X: Any, y: Any, *arguments: object) -> Callable[[], object]:
        if sparse.issparse(X):
            dump_svmlight_file(X, y, str(self.file), zero_based=False)
        else:
            pd.DataFrame(X).add_prefix("c").assign(label=y).to_csv(self.file, index=False)
        return partial(command, *arguments, "--server", self.address)


def _pool(X: Any, y: Any = None) -> catboost.Pool:
    texts = list(X.select_dtypes(exclude="number")) if isinstance(X, pd.DataFrame) else None
    return catboost.Pool(sparse.csr_matrix(X) if sparse.issparse(X) else X, y, cat_features=texts)


def _request(message: Any, X: Any) -> Any:
    table = table_of(read_grid(X, 0))
    request = message(model="m", packed=True)
    request.table.MergeFromString(join(table.encode(slice(0, table.rows))))
    return request


def _tensors(X: Any) -> dict[str, Any]:
    return {"X": X} if isinstance(X, np.ndarray) else {name: X[name].to_numpy() for name in X}


def _json_rows(X: Any) -> bytes:
    return json.dumps({"rows": np.asarray(X).tolist()}).encode()


def _json_tensors(X: Any) -> bytes:
    inputs = [
        {"name": name, "shape": cells.shape, "datatype": _datatype(cells)}
        | {"data": cells.ravel().tolist()}
        for name, cells in _tensors(X).items()
    ]
    return json.dumps({"inputs": inputs, "outputs": [{"name": "label"}]}).encode()


def _datatype(cells: Any) -> str:
    return "BYTES" if cells.dtype == object else "FP64"


def _run_onnx(session: Any, X: Any) -> object:
    tensors, types = _tensors(X), {"tensor(float)": np.float32, "tensor(double)": np.float64}
    inputs = {
        each.name: tensors[each.name].reshape(len(X), -1).astype(types.get(each.type, object))
        for each in session.get_inputs()
    }
    return session.run(["label"], inputs)


def command(*arguments: object, **variables: str) -> object:
    words = [sys.executable, "-m", "margrave.cli", *map(str, arguments)]
    return subprocess.run(words, check=True, capture_output=True, env=environment(**variables))


def compare_interfaces(interfaces: Interfaces, shape: str, sizes: list[int]) -> None:
    """A model of each size answers as many new rows, and one row. The first answers every size."""
    X, y = generate(shape, 2 * max(sizes))

    def show(call: str, trained: int, rows: int) -> None:
        part = slice(rows) if call == "fit" else slice(-rows, None)
        work = getattr(interfaces, call)(X[part], y[part])
        print_row(shape, call, trained, rows, *(milliseconds(work.get(to)) for to in INTERFACES))

    for trained in sizes:
        for call in ("fit", *["export"] * (shape != "sparse"), "importance", "compare"):
            show(call, trained, trained)
        counts = sizes if trained == sizes[0] else [trained]
        for call, share in (("predict", 1), ("explain", EXPLAINED_SHARE), ("novelty", 1)):
            for rows in (1, *(count // share for count in counts)):
                show(call, trained, rows)


def compare_models(client: mg.Client, shapes: list[str], sizes: list[int]) -> None:
    print_header("table", "rows", *(f"{name}: fit, predict" for name in SPECS), "boundary", "sweep")
    for shape in shapes:
        for rows in sizes:
            X, y = generate(shape, rows)
            cells: list[object] = []
            for name, spec in SPECS.items():
                fit = milliseconds(partial(client.fit, name.replace(" ", "-"), X, y, spec))
                model = client.model(name.replace(" ", "-"))
                cells.append(f"{fit:g}, {milliseconds(partial(model.predict, X)):g}")
            score = partial(client.boundary_score, X, y, client.model("linear"), 1.0)
            cells.append(milliseconds(score if len(set(y)) == 2 else None))
            print_row(shape, rows, *cells, milliseconds(partial(client.sigma_sweep, X, y)))


def first_runs(folder: Path) -> None:
    places = {"MARGRAVE_STORE": str(folder / "first"), "NUMBA_CACHE_DIR": str(folder / "compiled")}
    penguins = Path(__file__).parents[1] / "examples/penguins.csv"
    print_header("penguins, embedded", "nothing compiled, s", "afterwards, s")
    for arguments in (["fit", penguins, "-t", "species"], ["predict", "penguins", penguins]):
        run = partial(command, *arguments, **places)
        print_row(arguments[0], timed(run, repeats=1)[0], timed(run)[0])


def main() -> None:
    arguments = argparse.ArgumentParser(description=__doc__)
    arguments.add_argument("--quick", action="store_true", help="only the first of the tables")
    arguments.add_argument("--tables", nargs="+", default=SHAPES, choices=SHAPES)
    arguments.add_argument("--rows", nargs="+", type=int, default=[1000, 10_000])
    options = arguments.parse_args()
    warnings.simplefilter("ignore", mg.MargraveWarning)
    with (
        tempfile.TemporaryDirectory() as folder,
        closing(asyncio.new_event_loop()) as loop,
        running_server(folder, "--http-port", 0) as server,
    ):
        interfaces = Interfaces(server, Path(folder), loop.run_until_complete)
        with interfaces.client as client:
            # The first fit also starts a worker and loads the compiled code.
            client.fit("m", *generate("dense", 200))
            print_header("table", "call", "training rows", "rows", *INTERFACES)
            for shape in options.tables[: 1 if options.quick else None]:
                compare_interfaces(interfaces, shape, options.rows)
            if not options.quick:
                print()
                compare_models(client, options.tables, options.rows)
                print()
                first_runs(Path(folder))
        interfaces.wait(interfaces.concurrent.close())


if __name__ == "__main__":
    main()
