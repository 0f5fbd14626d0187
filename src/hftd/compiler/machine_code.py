"""An LLVM module as machine code for this processor."""

import weakref
from typing import Any

from llvmlite import binding


class MachineCode:
    """Its functions can be called for as long as this object lives."""

    def __init__(self, module: Any) -> None:
        binding.initialize_native_target()
        binding.initialize_native_asmprinter()
        machine = binding.Target.from_triple(binding.get_process_triple()).create_target_machine(
            cpu=binding.get_host_cpu_name(),
            features=binding.get_host_cpu_features().flatten(),
            opt=2,
            jit=True,
        )
        # A context of its own, since threads may not share one. The emitter writes loops as they
        # should run, so LLVM's optimiser, which would take most of the time, is left out.
        context = binding.create_context()
        parsed = binding.parse_assembly(str(module), context)
        parsed.verify()
        self._engine = binding.create_mcjit_compiler(parsed, machine)
        self._engine.finalize_object()
        weakref.finalize(self, _close, self._engine, context)

    def address(self, function: str) -> int:
        return int(self._engine.get_function_address(function))


def _close(engine: Any, context: Any) -> None:
    """The code must go before its context."""
    engine.close()
    context.close()
