import pytest

from onnx_light.measure.crosscheck import settle
from onnx_light.records.task import Runtime
from onnx_light.verification import Verdict


@pytest.mark.parametrize(
    ("answers", "verified"),
    [
        ({"native": 1, "a": 1, "b": 1}, [True, True, True]),
        ({"native": 1, "a": 2}, [False, None]),
        ({"native": 1, "a": 2, "b": 1}, [True, False, True]),
        ({"native": 1, "a": 2, "b": 2}, [False, True, True]),
        ({"native": 1, "a": 2, "b": 3}, [False, False, None]),
        # Another build of the same kernels is no witness.
        ({"native": 1, "native-2": 1, "a": 2}, [False, False, None]),
        ({"native": 1, "native-2": 2, "a": 1}, [True, False, True]),
    ],
)
def test_the_subject_takes_the_blame_unless_another_project_sides_with_it(answers, verified):
    runtimes = [Runtime(label=label, name=label.removesuffix("-2")) for label in answers]
    verdicts = settle(runtimes, lambda a, b: Verdict(answers[a.label] == answers[b.label], b.label))
    assert [verdicts[label].verified for label in answers] == verified
    for label, verdict in verdicts.items():
        if verdict.verified is not None:
            assert verdict.against != label
            assert (answers[verdict.against] == answers[label]) == verdict.verified
