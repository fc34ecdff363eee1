"""Simulations from Python. It needs the extra `report`, and docs/experiments.md has a worked study.

It is public, as `haizead.plugins` is.
"""

import gc
import json
import os
import shutil
import weakref
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from functools import cached_property
from html import escape
from pathlib import Path
from tempfile import mkdtemp
from typing import Any
from warnings import warn

from haizea.common.atomic_files import replacing
from haizead.config.configuration import Config, Origin
from haizead.config.files import config_from, load_config
from haizead.config.overrides import is_about_hosts
from haizead.config.policies import ROLES
from haizead.formats.errors import InputError, PolicyError
from haizead.formats.overwriting import refuse_overwriting
from haizead.formats.result_folder import RESULT_FILES, files_in
from haizead.formats.validation import suggestion
from haizead.manager import Manager
from haizead.simulation import COLLECTOR_THRESHOLDS
from haizead.simulation import result_reading as result_files
from haizead.simulation.recording import Recording
from haizead.simulation.setup import prepared, workload_of
from haizead.simulation.variants import Variant, files_behind, means_table, set_baseline, variants_in

__all__ = ["Comparison", "InputError", "PolicyError", "Results", "compare", "load", "simulate"]

_Path = str | os.PathLike[str]
_Source = _Path | Mapping[str, Any]

_REQUESTS = "requests.jsonl"
_SAVED = *RESULT_FILES, _REQUESTS  # the first is put in place last
_FLAGS = "cut_short", "lost_host"  # a table has these even if no lease does
_ROLE_OF_KEY = {f"{role.section}.{role.key}": name for name, role in ROLES.items()}


class Results:
    """Of one run. `simulate` and `load` make them."""

    def __init__(self, folder: _Path) -> None:
        self._files = result_files.Results(Path(folder).absolute())
        self.summary: dict[str, Any] = self._files.summary

    def __repr__(self) -> str:
        return f"<Results of {self.summary['leases']:,} leases>"

    @cached_property
    def leases(self) -> Any:
        """A pandas table with the columns of leases.jsonl. A flag that a lease lacks there is False here."""
        import pandas

        table = pandas.DataFrame(self._files.leases())
        flags = [name for name in table if pandas.api.types.infer_dtype(table[name], skipna=True) == "boolean"]
        for name in (*flags, *_FLAGS):
            table[name] = table[name].eq(True) if name in table else False
        return table

    def save(self, folder: _Path) -> None:
        """As `haizead simulate --out` would have written them."""
        own = [self._files.folder / name for name in _SAVED]
        written = files_in(Path(folder))
        if (self._files.folder / _REQUESTS).exists():
            written.append(Path(folder, _REQUESTS))
        refuse_overwriting(written, [*own, *self._files.sources()])
        Path(folder).mkdir(parents=True, exist_ok=True)
        with ExitStack() as stack:
            for name in _SAVED:
                if (source := self._files.folder / name).exists():
                    shutil.copyfile(source, stack.enter_context(replacing(Path(folder, name))))
                elif name != _REQUESTS:
                    Path(folder, name).unlink(missing_ok=True)


class Comparison:
    """What a report shows. `compare` makes it, and a notebook shows it as the report's page."""

    def __init__(self, variants: list[Variant], kept: object = None) -> None:
        from haizead.simulation.report.figures import Figures

        self._variants, self._figures = variants, Figures(variants)
        self._kept = kept  # the results, whose files last only as long as they do

    @cached_property
    def table(self) -> Any:
        """In pandas, a row for each variant. Each figure has its mean, a `_ci95` and a `_change` in per cent."""
        import pandas

        return pandas.DataFrame(means_table(self._variants)).set_index("variant").infer_objects()

    def figure(self, name: str) -> Any:
        """A Plotly figure: of one in the summary, such as mean_wait, or utilization, queue, waits, slowdowns, sizes,
        revenue_over_time or projects."""
        from plotly.graph_objects import Figure

        if not (figure := self._figures.named(name)):
            raise InputError(f"these runs have no figure {name!r}; {suggestion(name, self._figures.names())}")
        return Figure(figure).update_layout(template="none")

    def save(self, path: _Path) -> None:
        """The report, as one HTML file."""
        refuse_overwriting([Path(path)], files_behind(self._variants))
        with replacing(Path(path)) as draft:
            draft.write_text(self._page(), encoding="utf-8")

    def _repr_html_(self) -> str:
        return f'<iframe title="Haizea report" srcdoc="{escape(self._page())}" width="100%" height="900"></iframe>'

    def _page(self) -> str:
        from haizead.simulation.report.page import report_page

        return report_page(self._variants)


def simulate(
    workloads: _Source | Iterable[_Source],
    *,
    config: _Source | None = None,
    hosts: int | None = None,
    settings: Mapping[str, object] | None = None,
) -> Results:
    """As `haizead simulate` does. Each workload is a path or a request, and `config` is a path or a mapping.

    `settings` has dotted keys. That of a policy may have an object, which is used as it is, and keeps what it learns.
    Raises InputError, or PolicyError if a policy fails.
    """
    if hosts is not None and any(map(is_about_hosts, settings or ())):
        warn(f"the settings of site.hosts have no effect with hosts={hosts}", stacklevel=2)
    with ExitStack() as unless_it_succeeds:
        unless_it_succeeds.callback(shutil.rmtree, folder := Path(mkdtemp(prefix="haizea-")), ignore_errors=True)
        with _collecting_rarely():
            _run(_paths_of(workloads, folder), _config_of(config, settings or {}), hosts, folder)
        results = Results(folder)
        weakref.finalize(results, unless_it_succeeds.pop_all().close)
    return results


def load(folder: _Path) -> Results:
    """What `save`, or `haizead simulate --out`, has written. Its leases are read only when they are needed."""
    return Results(folder)


def compare(
    runs: Mapping[str, Results | Iterable[Results]] | Results | _Path, *, baseline: str | None = None
) -> Comparison:
    """Each name has a run, or one for each seed. The baseline is by default the first. A sweep's folder will do too."""
    named = {"run": runs} if isinstance(runs, Results) else runs
    if not isinstance(named, Mapping | str | os.PathLike):
        raise InputError('give the runs their names, as in compare({"easy": first, "fcfs": second})')
    if isinstance(named, Mapping):
        kept = {str(name): [each] if isinstance(each, Results) else list(each) for name, each in named.items()}
        if not kept or not all(each and all(isinstance(run, Results) for run in each) for each in kept.values()):
            raise InputError("each name needs results, from simulate or load, or a list of them")
        variants = [Variant(name, [run._files for run in each]) for name, each in kept.items()]
        baseline = baseline or variants[0].name
    else:
        kept, variants = {}, variants_in([Path(named).absolute()])
    if baseline:
        set_baseline(variants, baseline)
    return Comparison(variants, kept)


def _run(paths: list[Path], config: Config, hosts: int | None, folder: Path) -> None:
    try:
        workload = workload_of(paths, config)
    except InputError as error:
        raise InputError(str(error).replace(f"{folder / _REQUESTS}, line", "request")) from None
    complete = prepared(config, workload, None if hosts is None else str(hosts))
    for warning in (*config.warnings, *workload.warnings, *complete.warnings_for_simulating(bool(workload.paths))):
        warn(warning, stacklevel=3)
    Recording(Manager(complete.site(), complete.settings()), complete, workload).run(folder)


def _paths_of(workloads: _Source | Iterable[_Source], folder: Path) -> list[Path]:
    """Requests are written to a file, which is then read and recorded as any other."""
    workloads = workloads.to_dict("records") if hasattr(workloads, "to_dict") else workloads  # a pandas table
    sources = [workloads] if isinstance(workloads, str | os.PathLike | Mapping) else list(workloads)
    paths = [Path(each) for each in sources if not isinstance(each, Mapping)]
    if requests := [_as_json(each) + "\n" for each in sources if isinstance(each, Mapping)]:
        (folder / _REQUESTS).write_text("".join(requests))
        paths.append(folder / _REQUESTS)
    return paths


def _config_of(config: _Source | None, settings: Mapping[str, object]) -> Config:
    objects, overrides = {}, []
    for key, value in settings.items():
        if key in _ROLE_OF_KEY and not isinstance(value, str | Mapping | None):
            objects[_ROLE_OF_KEY[key]] = policy = value() if isinstance(value, type) else value
            overrides.append(f"{key}={type(policy).__module__}:{type(policy).__name__}")
        elif value is not None:
            overrides.append(f"{key}={_as_json(value)}")
    if isinstance(config, Mapping):
        return config_from(json.loads(_as_json(config)), overrides, "config", Origin()).with_policy_objects(objects)
    return load_config(None if config is None else Path(config), overrides).with_policy_objects(objects)


def _as_json(value: object) -> str:
    def plain(other: Any) -> object:
        """numpy's numbers have an `item`."""
        if any(hasattr(other, role.method) for role in ROLES.values()):
            raise InputError("a policy object goes in settings, under its dotted key, such as scheduling.queue_order")
        return dict(other) if isinstance(other, Mapping) else other.item() if hasattr(other, "item") else str(other)

    return json.dumps(value, default=plain)


@contextmanager
def _collecting_rarely() -> Iterator[None]:
    usual = gc.get_threshold()
    gc.set_threshold(*COLLECTOR_THRESHOLDS)
    try:
        yield
    finally:
        gc.set_threshold(*usual)
