"""Numba's compiler, spared some work that kernels do not need."""

import gc
from typing import Any

from numba import types
from numba.core import ir, ir_utils
from numba.core.compiler import CompilerBase, DefaultPassBuilder
from numba.core.compiler_machinery import FunctionPass, register_pass
from numba.core.untyped_passes import IRProcessing


@register_pass(mutates_CFG=False, analysis_only=False)
class _AnswerTupleTests(FunctionPass):  # type: ignore[misc]
    """Replace `isinstance(argument, tuple)` with True or False, so that Numba drops the other branch at once.

    Left to itself it infers the types of every branch first, and compiles what they call.
    """

    _name = "fairkernel_answer_tuple_tests"

    def __init__(self) -> None:
        FunctionPass.__init__(self)

    def run_pass(self, state: Any) -> bool:
        code = state.func_ir

        def source(variable: Any) -> Any:
            return ir_utils.guard(ir_utils.get_definition, code, variable)

        assignments = [line for block in code.blocks.values() for line in block.find_insts(ir.Assign)]
        answers = {}  # by the variable that each is assigned to
        for line in assignments:
            call = line.value
            if getattr(call, "op", None) != "call" or getattr(source(call.func), "value", None) is not isinstance:
                continue
            tested, kind = map(source, call.args)
            if isinstance(tested, ir.Arg) and getattr(kind, "value", None) is tuple:
                answers[line.target.name] = isinstance(state.args[tested.index], types.BaseTuple)
                answers[call.func.name] = None  # the mere name `isinstance` would set off the slow way
        for line in assignments:
            if line.target.name in answers:
                line.value = ir.Const(answers[line.target.name], line.loc)
        code._definitions = ir_utils.build_definitions(code.blocks)
        return bool(answers)


class Pipeline(CompilerBase):  # type: ignore[misc]
    def define_pipelines(self) -> list[Any]:
        passes = DefaultPassBuilder.define_nopython_pipeline(self.state)
        passes.add_pass_after(_AnswerTupleTests, IRProcessing)
        passes.finalize()
        return [passes]

    def compile_extra(self, function: Any) -> Any:
        """Compiling makes so many objects that the collector would scan the whole process again and again."""
        was_collecting = gc.isenabled()
        gc.disable()
        try:
            return super().compile_extra(function)
        finally:
            if was_collecting:
                gc.enable()
