"""Whether outputs are right, judged by what the model's own arithmetic allows."""

from onnx_light.verification.sides import Opener, Run, Side
from onnx_light.verification.verdict import Verdict, judge

__all__ = ["Opener", "Run", "Side", "Verdict", "judge"]
