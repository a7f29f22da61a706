"""The sweep in scripts/sweep makes valid graphs, and finds faults that are known to be there."""

import random
from contextlib import suppress

import onnx
import pytest
from sweep.__main__ import main
from sweep.cases import make_case
from sweep.choices import Unfit
from sweep.generators import GENERATORS
from sweep.groups import Findings


def first_case(generator):
    for seed in range(200):
        with suppress(Unfit):
            return make_case(generator, random.Random(seed))
    pytest.fail(f"{generator.name} makes no graph")


def test_every_generator_makes_a_graph_that_its_choices_make_again():
    for generator in GENERATORS.values():
        case = first_case(generator)
        onnx.shape_inference.infer_shapes(case.model, check_type=True)
        assert make_case(generator, case.choices).model == case.model, generator.name


def test_it_rediscovers_shrinks_and_recognizes_a_fault_and_goes_on_where_it_stopped(tmp_path, capsys):
    run = ["--folder", str(tmp_path), "run", "--only", "reciprocal", "--ort", "1.32", "--count", "20"]
    main(run)
    main(run)
    findings = Findings.open(tmp_path)
    assert findings.next_seed == 40
    group = next(group for group in findings.groups if group.symptom.effect == "wrong values")
    assert (group.symptom.optimizers, group.rules) == (("DivMulFusion",), ["OPT005"])
    assert group.needs in ({"type": "int64"}, {"type": "int32"})

    capsys.readouterr()
    main(["--folder", str(tmp_path), "list"])
    assert "DivMulFusion: wrong values" not in capsys.readouterr().out
    main(["--folder", str(tmp_path), "show", str(group.number), "--ort", "1.32"])
    assert "fails on: 1.32.0" in capsys.readouterr().out
