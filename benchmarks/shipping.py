"""The exports beside a scikit-learn pipeline of the same model, and its conversion by skl2onnx."""

import pickle
import tempfile
import warnings
from functools import partial
from pathlib import Path
from runpy import run_path

import onnxruntime
from skl2onnx import to_onnx
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

import logitkit as lk

from . import processes
from .scorecards import applications
from .timing import best_times, print_header, print_row
from .workloads import Draws

_UNPICKLE = "import pickle, pandas; pipeline = pickle.load(open({!r}, 'rb')); rows = pandas.DataFrame([{!r}]); "


def _scorer(source, rows):
    session = onnxruntime.InferenceSession(source)
    kinds = {"tensor(double)": float, "tensor(string)": object}
    return partial(
        session.run, None, {own.name: rows[[own.name]].to_numpy(kinds[own.type]) for own in session.get_inputs()}
    )


def _report(job, peer, seconds):
    print_row(job, f"{seconds[0]:.3g}", peer, f"{seconds[1]:.3g}", f"{seconds[1] / seconds[0]:.1f}x")


def run(arguments):
    warnings.simplefilter("ignore")
    table = applications(draws := Draws(arguments.seed), draws.about(200_000)).fillna(0)
    rows, model = table.drop(columns="y"), lk.fit(table, "y")
    encoder = make_column_transformer((OneHotEncoder(drop="first"), [*rows.filter(like="c")]), remainder="passthrough")
    pipeline = make_pipeline(encoder, LogisticRegression()).fit(rows[:20_000], table.y[:20_000])
    row = rows.iloc[0].to_dict()

    def convert():
        return to_onnx(
            pipeline, rows[:1].astype(dict.fromkeys(rows.filter(like="c"), object)), options={"zipmap": False}
        )

    print_header("job", "logitkit (s)", "peer", "peer (s)", "speed-up")
    with tempfile.TemporaryDirectory() as folder:
        graph, module, saved, pickled = (Path(folder, name) for name in ("a.onnx", "scorer.py", "a.json", "a.pickle"))
        model.save(saved)
        module.write_text(model.to_python(), encoding="utf-8")
        pickled.write_bytes(pickle.dumps(pipeline))
        load = _UNPICKLE.format(str(pickled), row)
        _report("writing ONNX", "skl2onnx", best_times(partial(model.to_onnx, graph), convert))
        script = (
            load + "import skl2onnx; skl2onnx.to_onnx(pipeline, rows.astype({n: object for n in rows if n[0] == 'c'}))"
        )
        usages = processes.logitkit("export", saved, "--to", "onnx", "-o", graph), processes.python("-c", script)
        _report("the same, as a process", "skl2onnx", [own.seconds for own in usages])
        for count in 1, len(rows):
            scorers = (_scorer(source, rows[:count]) for source in (graph, convert().SerializeToString()))
            _report(f"ONNX Runtime, {count:,} row{'s' * (count > 1)}", "skl2onnx's graph", best_times(*scorers))
        calls = partial(run_path(module)["predict_proba"], row), partial(pipeline.predict_proba, rows[:1])
        _report("the Python module, 1 row", "the pipeline", best_times(*calls))
        scripts = (
            f"import runpy; runpy.run_path({str(module)!r})['predict_proba']({row!r})",
            load + "pipeline.predict_proba(rows)",
        )
        _report(
            "the same, as a process", "the pickled pipeline", [processes.python("-c", own).seconds for own in scripts]
        )
