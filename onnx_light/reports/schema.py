"""The report's JSON Schema. Run this module to print docs/report.schema.json."""

import json
from typing import Any

import msgspec

from onnx_light.records.report import REPORT_SCHEMA_VERSION, Report

__all__ = ["report_schema"]


def report_schema() -> dict[str, Any]:
    return {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "title": f"onnx-light report, schema version {REPORT_SCHEMA_VERSION}",
        **msgspec.json.schema(Report),
    }


if __name__ == "__main__":
    print(json.dumps(report_schema(), indent=2, ensure_ascii=False))
