"""The files that a configuration brings with it."""

from pathlib import Path

from haizead.config.configuration import Config
from haizead.config.files import is_ini
from haizead.config.policies import module_file, policy_name


def files_of(config: Config) -> list[Path]:
    """Its own, those that it lays over a workload, and its policies' modules."""
    folder = config.path and config.path.absolute().parent
    modules = [module_file(policy_name(each), folder) for each in config.policies().values()]
    found = [config.path, config.workload.annotations, config.workload.images, *modules]
    if config.path and is_ini(config.path):
        from haizead.config.original_ini import translate_ini

        found += translate_ini(config.path).files
    return sorted(set(filter(None, found)))
