"""Starting a run."""

from onnx_light.records.report import Report
from onnx_light.records.run import RunOptions
from onnx_light.runtime.tuning_cache import describe_unapplied
from onnx_light.store.catalogue import new_run_id, start_run
from onnx_light.sweep.destinations import check_destinations
from onnx_light.sweep.execution import Context, check_setting, collect, connect, final_report
from onnx_light.sweep.options import check_options, prepare_model_folder
from onnx_light.sweep.planning import Request, make_plan, prepare_request
from onnx_light.sweep.roster import choose_roster
from onnx_light.tasks.connect import redact

__all__ = ["Context", "run_request", "sweep"]


def sweep(options: RunOptions, context: Context) -> Report:
    """A whole run. Once measuring has begun, every ending gives a report."""
    options = check_options(options)
    check_setting(options, context)
    return run_request(prepare_request(options, on_farm=bool(context.broker)), context)


def run_request(request: Request, context: Context) -> Report:
    options, run_id = request.options, new_run_id()
    check_destinations(options, request.cases)
    if options.save_models is not None:
        prepare_model_folder(options.save_models)
    with connect(run_id, options, context) as client:
        roster = choose_roster(client, options)
        broker = redact(context.broker) if context.broker else None
        unapplied = (each for each in roster.unapplied_tuning if each.name in request.timed_kernels)
        warnings = [*request.warnings, *roster.warnings, *describe_unapplied(unapplied)]
        with start_run(make_plan(request, run_id, roster, broker)) as store:
            ending = collect(store, client, context, warnings)
    return final_report(run_id, ending)
