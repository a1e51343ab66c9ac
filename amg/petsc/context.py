"""The context of a PETSc preconditioner of type python. PETSc finds its methods by name."""

from typing import Any

from amg.hierarchy import Hierarchy
from amg.options import Options
from amg.petsc.state import State


class PC:
    """One multigrid cycle. The keywords are those of `amg.setup`, and `reuse`.

    The options database overrides them. One object may serve several of PETSc's PCs.
    """

    def __init__(self, *, device: str | None = None, reuse: bool = False, **keywords: Any) -> None:
        Options.from_keywords(keywords)
        given = {"device": device, "reuse": reuse, **keywords}
        self._keywords = {name: value for name, value in given.items() if value is not None}
        self._states: dict[int, State] = {}

    def _state(self, pc: Any) -> State:
        # It moves to the end, where `hierarchy` looks.
        self._states[pc.handle] = state = self._states.pop(pc.handle, None) or State(self._keywords)
        return state

    @property
    def hierarchy(self) -> Hierarchy | None:
        """That of the PC which was used last; None until it is set up."""
        return next((state.hierarchy for state in reversed(self._states.values())), None)

    def setFromOptions(self, pc: Any) -> None:
        self._state(pc).read_options(pc)

    def setUp(self, pc: Any) -> None:
        self._state(pc).set_up(pc)

    def preSolve(self, pc: Any, ksp: Any, b: Any, x: Any) -> None:
        self._state(pc).follow(ksp.getType())

    def postSolve(self, pc: Any, ksp: Any, b: Any, x: Any) -> None:
        self._state(pc).judge(ksp)

    def apply(self, pc: Any, x: Any, y: Any) -> None:
        self._state(pc).ready(pc)._preconditioner.apply_into(x.array_r, y.array_w)

    def applyTranspose(self, pc: Any, x: Any, y: Any) -> None:
        self._state(pc).ready(pc)._preconditioner.apply_into(x.array_r, y.array_w, transposed=True)

    def view(self, pc: Any, viewer: Any) -> None:
        if viewer.getType() == "ascii":
            M = self._state(pc).hierarchy
            for line in ("not set up yet" if M is None else repr(M)).splitlines():
                viewer.printfASCII(f"  {line}\n")

    def reset(self, pc: Any) -> None:
        if state := self._states.get(pc.handle):
            state.hierarchy = None

    def destroy(self, pc: Any) -> None:
        self._states.pop(pc.handle, None)
