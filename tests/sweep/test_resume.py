import msgspec
import pytest

from onnx_light.errors import UsageError
from onnx_light.machine.descriptor import describe_cpu
from onnx_light.measure.host import package_versions
from onnx_light.store.catalogue import start_run
from onnx_light.sweep.execution import Context
from onnx_light.sweep.resuming import resume
from support.stored_runs import make_plan

pytestmark = pytest.mark.usefixtures("sandbox")

HERE = describe_cpu("baseline", 1)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"versions": {"build": "0123"}}, "kernels changed"),
        ({"cpus": [msgspec.structs.replace(HERE, id="another-cpu")]}, "another-cpu"),
        ({"cpus": [msgspec.structs.replace(HERE, id="wide-cpu", threads=9999)]}, "wide-cpu"),
        ({"broker": "redis://farm:6379/0"}, "--broker"),
    ],
)
def test_resume_refuses_to_mix_rows_that_cannot_be_compared(change, message):
    plan = make_plan(["test_cc_abs"], **{"cpus": [HERE], "versions": package_versions()} | change)
    with start_run(plan):
        pass
    with pytest.raises(UsageError, match=message):
        resume(plan.run_id, Context())
