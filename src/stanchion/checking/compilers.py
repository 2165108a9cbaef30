"""Whether the embedded engine, on which the independent methods run, reads a program as CmdStan does."""

from collections.abc import Sequence

from stanchion.checking.densities import ReferenceDensity, compare_densities
from stanchion.core.monitor import Monitor
from stanchion.data.problem import Problem
from stanchion.engines.protocol import BothDensities
from stanchion.engines.selection import both_densities, is_compiled, open_density
from stanchion.nuts.posterior import Posterior
from stanchion.nuts.recorded import difference_from_fit


class Compilers:
    """CmdStan is the reference for what a program means, so any difference is the embedded engine's fault.

    Attributes:
        differ: Whether a difference has been found.
        conflicts: Differences that show the fit to be wrong, and `suspects` the elements at fault.
        notes: Sentences that do not.
    """

    def __init__(self) -> None:
        self.differ = False
        self.conflicts: list[str] = []
        self.suspects: list[str] = []
        self.notes: list[str] = []
        self._both: BothDensities | None = None

    @property
    def were_compared(self) -> bool:
        return self.differ or self._both is not None

    def compare_at_draws(self, posterior: Posterior, plain: ReferenceDensity, monitor: Monitor) -> None:
        assert posterior.problem
        both = both_densities(posterior.problem, monitor)
        pair = {"the embedded engine": plain.density, "CmdStan": both.compiled}
        agree, sentence, suspects = compare_densities(pair, plain.spread_points(posterior), posterior.labels)
        self._both = both
        if both.bounds_difference:
            agree, sentence = False, f"The two engines differ: {both.bounds_difference}."
        if agree:
            self.notes.append(sentence)
        else:
            self._blame(sentence, not is_compiled(posterior.problem), suspects)

    def compare_with_record(self, problem: Problem, posterior: Posterior, monitor: Monitor) -> None:
        """Without CmdStan, a fit that it made still holds its log densities."""
        if is_compiled(problem) and not self._both:
            density = open_density(problem.as_sampled(), monitor)
            if difference := difference_from_fit(density, posterior):
                self._blame(f"The embedded engine's density is not CmdStan's: {difference}.")

    def compare_where_explored(self) -> bool:
        """Whether a fault has now come to light. It may have hidden a mode from the methods, or shown a false one."""
        if self._both and not self.differ and (difference := self._both.embedded.difference()):
            self._blame(f"Away from the fit's draws the two engines differ: {difference}.")
            return True
        return False

    def sound(self, plain: ReferenceDensity) -> ReferenceDensity | None:
        """The density for the methods to run on, as far as is known by now."""
        if not self.differ:
            return plain._replace(density=self._both.embedded) if self._both else plain
        return plain._replace(density=self._both.compiled) if self._both and not self._both.bounds_difference else None

    def _blame(self, sentence: str, spoils_fit: bool = False, suspects: Sequence[str] = ()) -> None:
        self.differ = True
        if spoils_fit:
            self.conflicts.append(f"{sentence} The embedded engine miscomputes this program: fit it with CmdStan.")
            self.suspects += suspects
        else:
            self.notes.append(f"{sentence} The fault is the embedded engine's, so no independent method rests on it.")
