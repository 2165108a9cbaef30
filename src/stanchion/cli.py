"""The `stanchion` command. It imports the rest of the package only once a command needs it."""

import contextlib
import json
import os
import signal
import sys
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any, Literal

from cyclopts import App, CycloptsError, Parameter

import stanchion as st
from stanchion.core.errors import InputError, require_known

OK, NOT_OK, ERROR, INTERRUPTED = 0, 1, 2, 130

app = App(
    name="stanchion",
    help="Fit a Stan program and check the answer. Exit status: 0 ok, 1 not ok, 2 error.",
    version=st.__version__,
    help_format="plaintext",
    default_parameter=Parameter(negative=()),
    result_action="return_value",
    suppress_keyboard_interrupt=False,
)


@app.command(sort_key=0)
def sample(
    model: str,
    data: Path | None = None,
    /,
    *,
    save: Path | None = None,
    report: Path | None = None,
    crosscheck: bool = False,
    set_: Annotated[Sequence[str], Parameter(name="--set")] = (),
    constants: Path | None = None,
    coords: Path | None = None,
    engine: Literal["auto", "cmdstan", "embedded"] = "auto",
    seed: int | None = None,
    chains: int = 4,
    draws: int | None = None,
    warmup: int | None = None,
    thin: int = 1,
    inits: Path | None = None,
    target_accept: float | None = None,
    max_depth: int = 10,
    target_ess: float | None = None,
    save_warmup: bool = False,
    no_survey: bool = False,
    allow_nan: bool = False,
    omit: Sequence[str] = (),
    include_path: Sequence[Path] = (),
    timeout: float | None = None,
) -> int:
    """Sample a posterior, and print its summary and diagnosis.

    Args:
        model: A .stan file, or the name of a built-in program.
        data: A JSON or CSV file.
        save: Write the fit to this netCDF file.
        report: Write an HTML report to this file.
        crosscheck: Compare the answer with independent methods.
        set_: A data value as NAME=JSON, such as prior_sd=2.5. May be repeated.
        constants: A JSON file of further data values, or a CSV file with a row for each group.
        coords: A JSON file that lists the labels of a column or size, in order.
        engine: Where NUTS runs.
        seed: Makes the draws repeatable.
        chains: The number of chains.
        draws: Draws kept in each chain; 1000, or more if needed, unless given.
        warmup: Iterations of Stan's adaptation, in place of the short pooled warm-up.
        thin: Keep one iteration in this many.
        inits: A JSON file of initial values: one object, or a list with one for each chain.
        target_accept: Stan's adapt_delta.
        max_depth: The deepest NUTS tree.
        target_ess: Continue until every parameter has this effective sample size.
        save_warmup: Keep the warm-up draws.
        no_survey: Plain Stan: no search for modes, and no repair.
        allow_nan: Pass missing real values to the program.
        omit: A derived variable to leave out. May be repeated.
        include_path: A folder to search for included files. May be repeated.
        timeout: Stop after this many seconds.
    """
    from stanchion.data.supplied import read_json

    _check_outputs([save, report], [Path(model), data, constants, coords, inits])
    if model.isidentifier() and not Path(model).is_file():
        program = st.Model.builtin(model, engine)
    else:
        program = st.Model(model, engine, include_paths=include_path)
    if not program._program.outputs:
        raise InputError(f"{model} has no parameters and no generated quantities, so there is nothing to sample.")
    assigned = dict(map(_assignment, set_))
    require_known("data variable", assigned, program._program.names("data"))
    fit = program.sample(
        data, constants=_constants(constants, assigned), seed=seed, chains=chains, draws=draws,
        warmup=warmup, thin=thin, inits=inits, target_accept=target_accept, max_depth=max_depth,
        target_ess=target_ess, save_warmup=save_warmup, survey=not no_survey, allow_nan=allow_nan, omit=omit,
        timeout=timeout, coords=read_json(coords) if coords else {},
    )  # fmt: skip
    try:
        if save:
            fit.save(save)
    finally:
        _show(fit)
    return _check_and_report(fit, crosscheck, report)


@app.command(sort_key=1)
def summary(fit: Path, /, *names: str, probability: float = 0.9) -> int:
    """Print the summary and diagnosis of a saved fit.

    Args:
        fit: A file written by `sample --save`.
        names: Variables or elements to show, if not the usual ones.
        probability: The mass of the interval.
    """
    loaded = st.load(fit)
    _show(loaded, names or None, probability)
    return OK if loaded.diagnose().ok else NOT_OK


@app.command(sort_key=2)
def report(fit: Path, output: Path | None = None, *, crosscheck: bool = False) -> int:
    """Write the HTML report of a saved fit.

    Args:
        fit: A file written by `sample --save`.
        output: The page to write; by default the fit's name with .html.
        crosscheck: Compare the answer with independent methods.
    """
    loaded = st.load(fit)
    output = output or fit.with_suffix(".html")
    _check_outputs([output], [fit])
    return _check_and_report(loaded, crosscheck, output)


@app.command(sort_key=3)
def doctor() -> int:
    """Try each engine on a known posterior, and say what is missing."""
    from stanchion.doctor import examine

    return OK if examine(print) else NOT_OK


@app.command(sort_key=4)
def install_cmdstan() -> int:
    """Install CmdStan, make and a C++ compiler in the cache, unless a working CmdStan is found."""
    from stanchion.engines.cmdstan.install import install_cmdstan

    install_cmdstan()
    return OK


@app.command(sort_key=5)
def clear_cache(*, toolchain: bool = False) -> int:
    """Delete compiled programs.

    Args:
        toolchain: Also delete the CmdStan and compiler that install-cmdstan fetched.
    """
    from stanchion.engines.cmdstan.cache import clear_cache

    print(f"Freed {clear_cache(toolchain) / 1e6:,.0f} MB.")
    return OK


def _constants(path: Path | None, assigned: dict[str, Any]) -> Any:
    from stanchion.data.supplied import loaded

    constants = loaded(path)
    if assigned and not isinstance(constants, dict):
        raise InputError("--set cannot go beside a CSV file of constants. Add the values to that file as columns.")
    return constants | assigned if assigned else constants


def _assignment(text: str) -> tuple[str, Any]:
    name, _, value = text.partition("=")
    try:
        return name.strip(), json.loads(value)
    except ValueError:
        raise InputError(f"--set takes NAME=VALUE, with a number or a JSON list as the value, not {text!r}.") from None


def _check_outputs(outputs: Sequence[Path | None], inputs: Sequence[Path | None]) -> None:
    """Find out before a long run, not after it, that its results could not be kept."""
    taken = {path.resolve() for path in inputs if path}
    for path in filter(None, outputs):
        if path.resolve() in taken:
            raise InputError(f"Writing {path} would overwrite another file of this command.")
        if path.is_dir():
            raise InputError(f"Cannot write {path}: it is a folder.")
        if not (path.resolve().parent.is_dir() and os.access(path.resolve().parent, os.W_OK)):
            raise InputError(f"Cannot write {path}: its folder is missing or read-only.")
        taken.add(path.resolve())


def _show(fit: "st.Fit", names: Sequence[str] | None = None, probability: float = 0.9) -> None:
    from stanchion.reporting.overview import overview

    print(overview(fit._posterior, repr(fit.summary(names, probability=probability))))


def _check_and_report(fit: "st.Fit", crosscheck: bool, report: Path | None) -> int:
    check = st.crosscheck(fit) if crosscheck else None
    if check:
        print(f"\n{check!r}")
    if report:
        (check or fit).report(report)
        print(f"Wrote {report}")
    return OK if fit.diagnose().ok and (not check or check.verdict == "agree") else NOT_OK


def run(arguments: Sequence[str] | None = None) -> int:
    try:
        with warnings.catch_warnings(action="ignore", category=st.FitWarning):  # The diagnosis is printed in full.
            status = app(arguments, exit_on_error=False) or OK
        sys.stdout.flush()
        return status
    except CycloptsError:
        pass  # It has printed its own message.
    except st.StanchionError as error:
        print(f"Error: {error}", file=sys.stderr)
    except KeyboardInterrupt:
        print("Interrupted.", file=sys.stderr)
        return INTERRUPTED
    except MemoryError:
        print("Error: out of memory. Ask for fewer draws, thin them, or omit variables.", file=sys.stderr)
    except BrokenPipeError:  # Such as `| head`. Python would complain again when it flushes at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except Exception:  # A fault of ours keeps its traceback, but must not pass for "not ok".
        sys.excepthook(*sys.exc_info())
    return ERROR


def main() -> None:
    for number in (getattr(signal, name, signal.SIGTERM) for name in ("SIGTERM", "SIGHUP")):
        if signal.getsignal(number) == signal.SIG_DFL:  # So that children are stopped too, unless under nohup.
            signal.signal(number, signal.default_int_handler)
    with contextlib.suppress(AttributeError):
        sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    sys.exit(run())
