"""An LLVM module as machine code for this processor."""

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
        self._context = binding.create_context()
        parsed = binding.parse_assembly(str(module), self._context)
        parsed.verify()
        self._engine = binding.create_mcjit_compiler(parsed, machine)
        self._engine.finalize_object()

    def address(self, function: str) -> int:
        return int(self._engine.get_function_address(function))

    def __del__(self) -> None:
        """The code must go before its context."""
        if hasattr(self, "_engine"):
            self._engine.close()
