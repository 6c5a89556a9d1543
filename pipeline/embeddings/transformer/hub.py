"""Find a Hugging Face model's files, in a folder or by name. The hub is asked only for a model that the cache lacks."""

import logging
import re
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from pathlib import Path

from mpsim.pipeline.core.environment import environment
from mpsim.pipeline.core.errors import UserError, first_line
from mpsim.pipeline.core.progress import Bars

logger = logging.getLogger(__name__)

MODULES, PROMPTS = "modules.json", "config_sentence_transformers.json"  # files of sentence-transformers

_WEIGHTS = ("model.safetensors", "model-*.safetensors")
_VOCABULARIES = ("tokenizer.json", "vocab.txt", "vocab.json", "*.model")
_OTHERS = ("model.safetensors.index.json", "tokenizer_config.json", "special_tokens_map.json", "added_tokens.json")
_PARTS = {"config.json": ("config.json",), "safetensors weights": _WEIGHTS, "tokenizer": _VOCABULARIES}
_FILES = ("config.json", "merges.txt", *_WEIGHTS, *_VOCABULARIES, *_OTHERS)  # no pickle, and no code
_POOLING_FILES = ("sentence_*_config.json", "[0-9]*_Pooling/config.json")
_MODULE_FILES = (MODULES, PROMPTS, "sentence_*_config.json", "[0-9]*_*/config.json", "[0-9]*_*/model.safetensors")


@contextmanager
def calling_hugging_face(*, bars: bool = False) -> Iterator[None]:
    """For the block, Hugging Face's libraries send no telemetry, log only errors, and draw bars only if `bars`."""
    with ExitStack() as restore:
        restore.enter_context(environment({}))  # importing the libraries sets variables
        import huggingface_hub as hub
        from transformers.utils import logging as transformers_logging

        # The variable HF_HUB_DISABLE_TELEMETRY is read into this once, and the caller may have imported them already.
        restore.callback(setattr, hub.constants, "HF_HUB_DISABLE_TELEMETRY", hub.constants.HF_HUB_DISABLE_TELEMETRY)
        hub.constants.HF_HUB_DISABLE_TELEMETRY = True
        for library in (hub.logging, transformers_logging):
            restore.callback(library.set_verbosity, library.get_verbosity())
            library.set_verbosity_error()
        if not bars:
            if transformers_logging.is_progress_bar_enabled():
                restore.callback(transformers_logging.enable_progress_bar)
            transformers_logging.disable_progress_bar()  # and the hub's with them
        yield


def find_model(model: str, folder: Path, *, with_modules: bool) -> Path:
    """The folder `folder / model` or, if there is none, the cached copy of the hub's model of that name."""
    local = Path.home() / model[2:] if model.startswith("~/") else folder / model
    if local.is_file():
        raise UserError(f"The encoder {local} is a file. Name the folder that holds the model's config.json.")
    with calling_hugging_face(bars=Bars.terminal is not None):
        found = local if local.is_dir() else _from_hub(model, local)
        if with_modules and found != local:
            _fetch_modules(model, found)
    if with_modules and not module_files(found) and _matching(found, _POOLING_FILES):
        raise UserError(f"The encoder {model} has files of a pooling, but no {MODULES}. Copy or fetch it again, whole.")
    if lacking := _lacking(transformer_files(found)):
        raise UserError(
            f"The encoder {model} has no {' and no '.join(lacking)}. "
            "Choose another, or write the model and its tokenizer to one folder with their save_pretrained()."
        )
    return found


def transformer_files(folder: Path) -> list[Path]:
    """The files of the model and its tokenizer."""
    return _matching(folder, _FILES)


def module_files(folder: Path) -> list[Path]:
    """The files that sentence-transformers adds, such as the pooling's. Other models have none."""
    return _matching(folder, _MODULE_FILES) if (folder / MODULES).is_file() else []


def _from_hub(name: str, local: Path) -> Path:
    import huggingface_hub as hub
    from huggingface_hub import errors

    def snapshot(*, cached: bool) -> Path:
        return Path(
            hub.snapshot_download(name, allow_patterns=list(_FILES), ignore_patterns="*/*", local_files_only=cached)
        )

    no_folder = f"There is no folder {local.absolute()}, and"
    try:
        with suppress(errors.LocalEntryNotFoundError):
            found = snapshot(cached=True)
            if not _lacking(transformer_files(found)):
                return found
        _reach_hub(name)
        logger.info(f"Downloading {name} to {hub.constants.HF_HUB_CACHE}.")
        return snapshot(cached=False)
    except errors.HFValidationError:
        raise UserError(f"{no_folder} '{name}' is not a model's name, which has the form OWNER/MODEL.") from None
    except Exception as error:  # the client's network errors have no base class that lasts from version to version
        if isinstance(error, errors.HfHubHTTPError) and error.response.status_code in (401, 403, 404):
            raise UserError(
                f"{no_folder} the Hugging Face hub offers no model '{name}'. "
                "Check the spelling. For a private or gated model, set HF_TOKEN."
            ) from None
        raise UserError(
            f"{no_folder} the download of '{name}' from {hub.constants.ENDPOINT} failed: {first_line(error)}. "
            "Try again with a connection, or copy the model from another machine and name its folder."
        ) from None


def _fetch_modules(name: str, snapshot: Path) -> None:
    """Complete a cached model with its modules' files. Without its pooling it would give other vectors."""
    import huggingface_hub as hub

    download = partial(hub.snapshot_download, name, revision=snapshot.name, allow_patterns=list(_MODULE_FILES))
    with suppress(hub.errors.LocalEntryNotFoundError):
        download(local_files_only=True)
        if module_files(snapshot) or _is_known_to_be_whole(name, snapshot.name) or _has_head(snapshot):
            return
    try:
        _reach_hub(name)
        download()
    except Exception as error:
        raise UserError(
            f"The cached {name} lacks the files of its pooling, and their download failed: {first_line(error)}. "
            "Try again with a connection, or copy the whole model from another machine and name its folder. "
            f"If it has no pooling of its own, name the folder {snapshot}."
        ) from None


def _is_known_to_be_whole(name: str, revision: str) -> bool:
    """Whether the cache lists the model's files on the hub, or notes that it has no modules.

    Neither holds if another program cached it file by file. Then only the hub knows whether there are more.
    """
    import huggingface_hub as hub

    with suppress(hub.errors.CachedRepoTreeNotFoundError):
        return bool(hub.get_cached_repo_tree(name, revision=revision))
    return hub.try_to_load_from_cache(name, MODULES, revision=revision) is not None


def _has_head(snapshot: Path) -> bool:
    """A sentence encoder is saved without one. A language model or a reranker has one, and no pooling."""
    return re.search(r'"architectures":\s*\[\s*"\w+For[A-Z]', (snapshot / "config.json").read_text("utf-8")) is not None


def _reach_hub(name: str) -> None:
    """Raise the client's error unless the hub answers. A download would wait for ever if the network drops packets."""
    import huggingface_hub as hub

    hub.HfApi().model_info(name, timeout=hub.constants.HF_HUB_ETAG_TIMEOUT)


def _matching(folder: Path, patterns: Iterable[str]) -> list[Path]:
    return sorted(file for pattern in patterns for file in folder.glob(pattern) if file.is_file())


def _lacking(files: list[Path]) -> list[str]:
    return [part for part, forms in _PARTS.items() if not any(file.match(form) for file in files for form in forms)]
