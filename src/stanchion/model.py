"""A Stan program, ready to be fitted."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self, TypedDict, Unpack

from stanchion.core.arguments import whole_number
from stanchion.core.arrays import listed
from stanchion.core.density import Density
from stanchion.core.errors import InputError, require_known, unknown_name
from stanchion.core.files import PathLike
from stanchion.core.monitor import Monitor
from stanchion.core.streams import settled_seed
from stanchion.data.binding import bind
from stanchion.data.inits import checked_inits
from stanchion.data.problem import Problem
from stanchion.engines.protocol import ChainError
from stanchion.engines.selection import choose_engine, compile_program, lasting_density, on_density
from stanchion.fit import Fit, announced
from stanchion.language.builtins import builtin_source
from stanchion.language.program import GENERATED, TRANSFORMED_PARAMETERS, read_program
from stanchion.language.source import Source
from stanchion.laplace import Laplace
from stanchion.nuts import pipeline
from stanchion.nuts.modes.starts import reach_of
from stanchion.nuts.posterior import Posterior
from stanchion.nuts.request import Request

if TYPE_CHECKING:
    from stanchion.exact.quadrature import Quadrature


class Binding(TypedDict, total=False):
    """How data meet the program's declarations. docs/data.md describes each option."""

    constants: Any
    coords: Mapping[str, Any]
    dims: Mapping[str, Any]
    allow_nan: bool


class Model:
    """A Stan program. `engine` is "cmdstan", "embedded", or "auto" for CmdStan if it is installed."""

    def __init__(self, path: PathLike, engine: str = "auto", *, include_paths: Sequence[PathLike] = ()) -> None:
        if isinstance(path, str) and ("\n" in path or ";" in path) and "{" in path:
            raise InputError("Model takes the path of a .stan file. For program text, use Model.from_code.")
        self._compile(Source.from_file(path, _folders(include_paths)), engine)

    @classmethod
    def from_code(cls, code: str, engine: str = "auto", *, include_paths: Sequence[PathLike] = ()) -> Self:
        """Includes are looked for in `include_paths`, then in the working directory."""
        return cls.__new__(cls)._compile(Source.from_text(code, "program", [*_folders(include_paths), "."]), engine)

    @classmethod
    def builtin(cls, name: str, engine: str = "auto") -> Self:
        """One of "beta_binomial", "normal_normal", "bimodal_prior" and "gamma_poisson"."""
        return cls.__new__(cls)._compile(builtin_source(name), engine)

    def _compile(self, source: Source, engine: str) -> Self:
        self.engine = choose_engine(engine)
        self._program = read_program(source)
        with Monitor(progress=None) as monitor:
            executable = compile_program(self.engine, self._program, monitor)
        self.executable = Path(executable) if executable else None
        return self

    @property
    def code(self) -> str:
        """The program's text, with its includes in place."""
        return self._program.source.text

    def __repr__(self) -> str:
        return f"<Model {self._program.source.name} on the {self.engine} engine>"

    def _problem(
        self, data: Any, seed: int | None, binding: Mapping[str, Any], omit: str | Iterable[str] = ()
    ) -> Problem:
        if unknown := binding.keys() - Binding.__annotations__.keys():
            options = [*Binding.__annotations__, *Request.__annotations__, "seed", "omit"]
            raise unknown_name("option", min(unknown), options)
        bound, seed = bind(self._program, data, **binding), settled_seed(seed)
        omitted = tuple(listed(omit))
        derived = self._program.names(TRANSFORMED_PARAMETERS, GENERATED)
        require_known("transformed parameter or generated quantity", omitted, derived)
        return Problem(self._program, bound, seed, self.engine, omitted)

    def sample(
        self,
        data: Any = None,
        *,
        seed: int | None = None,
        chains: int = 4,
        draws: int | None = None,
        warmup: int | None = None,
        thin: int = 1,
        inits: Any = None,
        target_accept: float | None = None,
        max_depth: int = 10,
        save_warmup: bool = False,
        target_ess: float | None = None,
        survey: bool = True,
        omit: str | Iterable[str] = (),
        progress: bool | None = None,
        timeout: float | None = None,
        **binding: Unpack[Binding],
    ) -> Fit:
        """Survey the posterior, sample it with NUTS, and repair the run if it fails its diagnosis.

        `data` is a mapping, a DataFrame, or the path of a JSON or CSV file. Settings that are given are
        honoured exactly, and `survey=False` gives plain Stan. docs/sampling.md describes each option.
        """
        with Monitor(progress, timeout) as monitor:
            request = Request(chains, draws, warmup, thin, target_accept, max_depth, save_warmup, target_ess, survey)
            problem = self._problem(data, seed, binding, omit)
            request.inits = checked_inits(problem.program, problem.data, inits, request.chains)
            try:
                posterior = pipeline.sample(problem, request, monitor)
            except ChainError as error:
                if error.run:
                    error.fit = Fit(pipeline.salvaged(problem, error.run))
                raise
        posterior.history.add_call("sample", vars(request))
        return announced(Fit(posterior))

    def metropolis(self, data: Any = None, *, seed: int | None = None, **options: Any) -> Fit:
        """Sample the parameters with the numpy Metropolis sampler. docs/samplers.md describes the options."""
        from stanchion.samplers.metropolis import OPTIONS, Metropolis

        binding = {name: options.pop(name) for name in Binding.__annotations__ if name in options}
        problem = self._problem(data, seed, binding)
        require_known("option", options, OPTIONS)
        others = dict(options)
        proposal = {name: others.pop(name) for name in ("proposal", "proposal_density") if name in options}
        others |= {"seed": problem.seed, "magnitudes": reach_of(problem).magnitudes}
        run, repairs = on_density(problem, Monitor(), lambda density: Metropolis(density, **proposal).sample(**others))
        posterior = Posterior.of(run, problem)
        posterior.history.repairs = repairs
        posterior.history.add_call("metropolis", options)
        return announced(Fit(posterior, Metropolis(**proposal)))

    def laplace(
        self, data: Any = None, *, draws: int = 4000, seed: int | None = None, **binding: Unpack[Binding]
    ) -> Laplace:
        """The posterior mode and a Gaussian approximation, for a quick look."""
        return Laplace(self._problem(data, seed, binding), whole_number("draws", draws, 1, 10_000_000))

    def density(self, data: Any = None, *, seed: int = 0, **binding: Unpack[Binding]) -> Density:
        """The log density on Stan's unconstrained scale, Jacobian included, for batches of points."""
        return lasting_density(self._problem(data, seed, binding))

    def quadrature(self, data: Any = None, *, seed: int = 0, **binding: Unpack[Binding]) -> "Quadrature":
        """The posterior of one or two parameters by deterministic integration. `seed` serves transformed data."""
        from stanchion.exact.quadrature import quadrature

        problem = self._problem(data, seed, binding)
        magnitudes = reach_of(problem).magnitudes
        return on_density(problem, Monitor(), lambda density: quadrature(density, magnitudes=magnitudes))[0]


def _folders(include_paths: Any) -> list[PathLike]:
    return [include_paths] if isinstance(include_paths, str | Path) else list(include_paths)
