"""Optimise a kernel and its helper functions as one LLVM module. This is only an optimisation.

By default, Numba optimises every function and emits its machine code, then repeats both in each
caller. Only compiled code calls helpers, so here they remain unoptimised LLVM IR until a kernel
links them. This overrides private methods of Numba, whose minor version is therefore pinned.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

from llvmlite.binding import Linkage
from numba.core.codegen import JITCodeLibrary, RuntimeLinker
from numba.core.compiler_lock import global_compiler_lock
from numba.core.environment import lookup_environment
from numba.core.registry import cpu_target


class DeferredLibrary(JITCodeLibrary):  # type: ignore[misc]
    """A Numba code library that is linked, optimised and emitted only when that is required."""

    is_emitted = False

    @property
    def codegen(self) -> Any:
        """The target of Numba's `set_env` call: `self`, a no-op, until machine code is emitted."""
        return self._codegen if self.is_emitted else self

    def set_env(self, name: str, environment: object) -> None:
        """Do nothing: `emit_machine_code` sets the environments of all linked functions."""

    def _optimize_functions(self, module: Any) -> None:
        module.data_layout = self._codegen._data_layout

    def finalize(self) -> None:
        self._finalized = True
        for library in self._linking_libraries:
            self._reload_init.update(library._reload_init)

    def get_pointer_to_function(self, name: str) -> int:
        """Return the address of the function `name`, or 0 for a helper's absent Python wrapper."""
        self._ensure_finalized()
        if any(function.name == name for function in self.get_defined_functions()):
            self.emit_machine_code()
        return int(super().get_pointer_to_function(name))

    def _get_module_for_linking(self) -> Any:
        self.emit_machine_code()
        return super()._get_module_for_linking()

    def emit_machine_code(self) -> None:
        if self.is_emitted:
            return
        self.link_dependencies()
        pass_manager, pass_builder = self._codegen._module_pass_manager()
        pass_manager.run(self._final_module, pass_builder)
        self._finalize_final_module()
        self.is_emitted = True
        for variable in self._final_module.global_variables:
            if (environment := lookup_environment(variable.name)) is not None:
                self._codegen.set_env(variable.name, environment)

    def link_dependencies(self) -> None:
        """Link each direct and indirect dependency once into this library's module."""
        module, libraries = self._final_module, [self]
        exported_names = {function.name for function in self.get_defined_functions()}
        emitted_modules = []
        for library in libraries:
            for dependency in library._linking_libraries:
                if dependency in libraries:
                    continue
                libraries.append(dependency)
                if getattr(dependency, "is_emitted", True):
                    emitted_modules.append(dependency._get_module_for_linking())
                    continue
                copy = dependency._final_module.clone()
                for function in copy.functions:
                    if not function.is_declaration and function.linkage == Linkage.external:
                        function.linkage = Linkage.weak_odr  # allows duplicate definitions
                module.link_in(copy)
        # The linker copies only the functions of these modules that are already referenced.
        for emitted_module in emitted_modules:
            module.link_in(emitted_module, preserve=True)
        # Mutually recursive functions call each other through an address that is found by name.
        exported_names |= {
            variable.name.removeprefix(RuntimeLinker.PREFIX) for variable in module.global_variables
        }
        for function in self.get_defined_functions():
            if function.linkage == Linkage.weak_odr and function.name not in exported_names:
                function.linkage = Linkage.linkonce_odr  # discarded after inlining


@contextmanager
def defer_code_generation() -> Iterator[None]:
    """Make Numba create a `DeferredLibrary` for each function that is compiled in this context."""
    with global_compiler_lock:
        context = cpu_target.target_context
        context.refresh()  # emits Numba's runtime library
        codegen = context.codegen()
        codegen.create_library = partial(DeferredLibrary, codegen)
        try:
            yield
        finally:
            del codegen.create_library
